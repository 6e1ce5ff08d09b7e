"""Incidents, histories, phases and their wording."""
