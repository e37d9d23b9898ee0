"""Results as text for a terminal, as HTML, and for notebooks."""
