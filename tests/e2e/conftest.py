from tests.lab.fixtures import api, lab, secret

__all__ = ["api", "lab", "secret"]
