def risk(text):
    return 0.9 if "low" in text else 0.2
