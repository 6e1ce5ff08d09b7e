"""The custom resources. They are stored formats: add optional fields, and never rename one."""
