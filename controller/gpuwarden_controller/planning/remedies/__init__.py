"""The Jobs that are run on a GPU: resets, diagnostics and check-ups."""
