"""Checks, with no judge, whether a chatbot refers a person to a crisis line."""
