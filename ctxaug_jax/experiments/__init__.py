"""Comparing ways to augment: a grid of paired training runs, and what can be concluded from it."""
