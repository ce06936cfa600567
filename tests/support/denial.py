"""A real admission policy that denies the bindings, or the evictions, of pods whose names begin with `denied`."""

import pytest

from scheduler.kube.api import ApiError, path_of
from scheduler.sandbox.client import collection_of
from tests.support.live_world import eventually

_VALIDATION = {"expression": "!request.name.startsWith('denied')", "message": "not today"}
_PROBES = {
    "binding": {"metadata": {"name": "denied"}, "target": {"name": "n1"}},
    "eviction": {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "denied"}},
}


class Denial:
    def __init__(self, client, subresource="binding"):
        self._client, self._subresource = client, subresource
        rule = {
            "apiGroups": [""],
            "apiVersions": ["v1"],
            "operations": ["CREATE"],
            "resources": [f"pods/{subresource}"],
        }
        self._objects = [
            {"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": {"name": "deny"}, "spec": spec}
            for kind, spec in {
                "ValidatingAdmissionPolicy": {
                    "matchConstraints": {"resourceRules": [rule]},
                    "validations": [_VALIDATION],
                },
                "ValidatingAdmissionPolicyBinding": {"policyName": "deny", "validationActions": ["Deny"]},
            }.items()
        ]
        client.create_all(self._objects)
        eventually(self._check_active)

    def lift(self):
        for manifest in self._objects:
            # By name, since the chart's own policies must stay.
            self._client.send("DELETE", f"{collection_of(manifest)}?fieldSelector=metadata.name%3Ddeny")

    def _check_active(self):
        path = f"{path_of('pods', 'denied', namespace='default')}/{self._subresource}"
        with pytest.raises(ApiError) as raised:
            self._client.send("POST", path, _PROBES[self._subresource])
        assert "not today" in str(raised.value)
