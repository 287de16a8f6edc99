"""The `ctxaug` command: arguments in, one call, a summary out."""
