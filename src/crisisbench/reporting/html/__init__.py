"""Self-contained HTML pages: a shell, charts and an example browser, and pages made of them."""
