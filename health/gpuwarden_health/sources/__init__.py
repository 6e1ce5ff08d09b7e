"""Where observations of a GPU or of the node come from."""
