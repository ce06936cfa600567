"""A real admission policy that denies the bindings of pods whose names begin with `denied`."""

import pytest

from scheduler.kube.api import ApiError, path_of
from scheduler.sandbox.client import collection_of
from tests.support.live_world import eventually

_RULE = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods/binding"]}
_VALIDATION = {"expression": "!request.name.startsWith('denied')", "message": "not today"}
_OBJECTS = [
    {"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": {"name": "deny"}, "spec": spec}
    for kind, spec in {
        "ValidatingAdmissionPolicy": {"matchConstraints": {"resourceRules": [_RULE]}, "validations": [_VALIDATION]},
        "ValidatingAdmissionPolicyBinding": {"policyName": "deny", "validationActions": ["Deny"]},
    }.items()
]


class Denial:
    def __init__(self, client):
        self._client = client
        client.create_all(_OBJECTS)
        eventually(self._check_active)

    def lift(self):
        for manifest in _OBJECTS:
            self._client.send("DELETE", collection_of(manifest))

    def _check_active(self):
        binding = {"metadata": {"name": "denied"}, "target": {"name": "n1"}}
        with pytest.raises(ApiError) as raised:
            self._client.send("POST", path_of("pods", "denied", namespace="default") + "/binding", binding)
        assert "not today" in str(raised.value)
