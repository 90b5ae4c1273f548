"""Each vendor's driver reader, kernel log patterns and health rules.

Child processes start from these packages, so their `__init__` files import nothing.
"""
