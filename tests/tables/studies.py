"""Small studies for the tests of tables."""

from veilband import Study

STEPS = {"name": "steps", "edges": [5000, 10000]}
GENDER = {"name": "gender", "categories": ["female", "male"]}
PULSE = {"name": "pulse", "column": "Resting HR", "edges": [61.2, 70.1]}


def study_of(*attributes, **keys):
    return Study.from_document({"name": "test", "epsilon": 2, "attributes": list(attributes)} | keys)
