"""Models written in Python, into statements.

The user counts from 0 and statements count from 1, so every subscript gains 1 on the way in.
Values are never shifted: a category that the user knows as 0 is 0 in the data, the state and the
draws.
"""
