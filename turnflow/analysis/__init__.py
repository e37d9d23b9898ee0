"""Views that answer a question about sessions or hooks. They return data, and print nothing."""
