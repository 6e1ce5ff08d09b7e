"""Past incidents, from the cards' histories: grouped, added up, and as CSV."""
