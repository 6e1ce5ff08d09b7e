"""Asks for check-ups, and makes and follows the Jobs that run on GPUs."""
