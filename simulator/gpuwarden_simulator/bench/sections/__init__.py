"""What is measured. Each module gets the rig, and adds its figures."""
