"""Naming, importing, running and hashing a user's Python code, be it a method or a metric.

Only `references` may be used while a page is drawn. The rest runs the user's code.
"""
