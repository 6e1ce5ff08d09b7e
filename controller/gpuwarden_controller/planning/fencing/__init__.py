"""The fence: its budgets and rules, and when it goes or stays for a person."""
