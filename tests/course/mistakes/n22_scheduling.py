"""Notebook 22."""

EXERCISES = [
    ("budget -= shares[-1]", "", "what the others have left"),
    ("budget -= shares[-1]", "budget -= wanted", "the rest get 0"),
    ("running.pop()", "running.pop(0)", "oldest request must go on"),
    ("request.computed = 0", "", "claims 7 cached"),
    ("insert(0, request)", "append(request)", "front of the queue"),
    ("(now - arrival) / patience", "0", "fallen to -1"),
    ("/ patience, arrival", "/ patience", "earlier arrival wins"),
]

PROMOTIONS = []
