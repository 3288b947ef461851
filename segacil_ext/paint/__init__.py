"""`segacil paint`: a local server, and its page. docs/internals/paint.md has the plan."""
