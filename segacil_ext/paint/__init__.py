"""`segacil paint`: a local server, and its page. docs/internals/paint.md has the plan.

torch takes seconds to load, so only the threads that need it import it, while the page is in use.
"""
