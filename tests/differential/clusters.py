"""Seeded random clusters and pods, small and crowded, so that every rule often decides something."""

import random

from scheduler.sandbox import manifests
from tests.support import volumes
from tests.support.objects import HOST, REQUIRED, container, expression, node, pod, taint
from tests.support.volumes import DRIVER, MANY, ONCE, ONE_POD, SELECTED_NODE

ZONE, OLD_ZONE = "topology.kubernetes.io/zone", "failure-domain.beta.kubernetes.io/zone"
NAMESPACES = {"one": {"tier": "prod"}, "two": {"tier": "test"}, "three": {}}
NOMINEES = "nominees"
NODE_LABELS = {"zone": "abc", "rack": "wxyz", "cores": ["4", "16", "64", "many"], "ssd": [""], ZONE: "pq"}
POD_LABELS = {"app": ["web", "db", "cache"], "version": "12", "canary": [""]}
OTHER_DRIVER, EBS = "files.example.com", "ebs.csi.aws.com"
CLASSES = [
    volumes.by_hand("local"),
    volumes.storage_class("anywhere", OTHER_DRIVER),
    volumes.storage_class("zonal", OTHER_DRIVER, zones="ab"),
    volumes.storage_class("tracked"),
    volumes.storage_class("at-once", mode="Immediate"),
]


class Generator:
    def __init__(self, seed):
        self.draw = random.Random(seed)
        self.nodes = [f"n{index}" for index in range(self.draw.randint(6, 16))]
        self.claims = {namespace: [] for namespace in NAMESPACES}

    def cluster(self):
        """In an order in which the API server accepts them."""
        for name, labels in (NAMESPACES | {NOMINEES: {}}).items():
            yield manifests.namespace(name) | {"metadata": {"name": name, "labels": labels}}
        for value in (5, 10):
            metadata = {"name": f"priority-{value}"}
            yield {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": metadata, "value": value}
        yield from map(self._node, self.nodes)
        yield from self._storage()
        yield from (self._running(f"running-{index}") for index in range(self.draw.randint(0, 2 * len(self.nodes))))
        yield from (self._nominee(f"nominee-{index}") for index in range(2))

    def probe(self, name):
        """A pending pod, and the claims made for it."""
        draw, namespace = self.draw, self.draw.choice(list(NAMESPACES))
        spec, claims = self._size() | {"priority": draw.choice([0, 0, 5, 10])}, []
        if self._chance(0.7):
            spec["tolerations"] = self._some(self._toleration, 3)
        features = {"selector": 1, "node": 3, "pod": 3, "anti": 3, "spread": 5, "ports": 2, "claims": 6, "disk": 1}
        chosen = draw.choices(list(features), list(features.values()), k=draw.randint(0, 3))
        affinity = spec["affinity"] = {}
        if "selector" in chosen:
            spec["nodeSelector"] = self._labels(NODE_LABELS, 0.25)
        if "node" in chosen:
            affinity["nodeAffinity"] = {REQUIRED: {"nodeSelectorTerms": self._some(self._node_term)}}
        if "pod" in chosen:
            affinity["podAffinity"] = {REQUIRED: self._some(self._pod_term)}
        if "anti" in chosen:
            affinity["podAntiAffinity"] = {REQUIRED: self._some(self._pod_term)}
        if "spread" in chosen:
            keys = draw.sample(["zone", "rack", HOST], draw.randint(1, 2))
            spec["topologySpreadConstraints"] = [self._spread(key) for key in keys]
        if "ports" in chosen:
            spec["initContainers"] = [*spec.get("initContainers", []), self._listener()]
        spec["volumes"] = [self._disk()] * ("disk" in chosen)
        if "claims" in chosen:
            names = draw.sample([*self.claims[namespace], "missing"], draw.randint(0, 2))
            spec["volumes"] += volumes.mounting(*names)
            if not names or self._chance(0.1):
                wanted = {"class_name": draw.choice(["local", "zonal", "tracked"]), "size": self._bytes()}
                template = {"spec": volumes.claim_spec(**wanted)}
                spec["volumes"].append({"name": "scratch", "ephemeral": {"volumeClaimTemplate": template}})
                claims.append(volumes.claim(f"{name}-scratch", namespace=namespace, **wanted))
        labels = self._labels(POD_LABELS, 0.7)
        return pod(name, namespace=namespace, labels=labels, schedulerName="default-scheduler", **spec), claims

    def _chance(self, probability):
        return self.draw.random() < probability

    def _some(self, make, most=2):
        return [make() for _ in range(self.draw.choice([1, self.draw.randint(1, most)]))]

    def _labels(self, choices, probability):
        return {key: self.draw.choice(values) for key, values in choices.items() if self._chance(probability)}

    def _bytes(self):
        return f"{self.draw.choice([1, 3, 5, 9])}Gi"

    def _node(self, name):
        draw = self.draw
        taints = [
            taint(key, draw.choice(["NoSchedule", "NoExecute", "PreferNoSchedule"]), draw.choice("ab"))
            for key in ("gpu", "spot")
            if self._chance(0.12)
        ]
        if cordoned := self._chance(0.08):  # with the taint that the node controller adds
            taints.append(taint("node.kubernetes.io/unschedulable"))
        offers = {
            "pods": draw.choice([3, 110, 110, 110]),
            "hugepages-2Mi": draw.choice([0, "64Mi"]),
            "ephemeral-storage": draw.choice(["1Gi", "9Gi"]),
        }
        labels = self._labels(NODE_LABELS, 0.85) | self._labels({OLD_ZONE: "pq"}, 0.15)
        size = {"cpu": draw.choice([4, 8, 16]), "memory": draw.choice(["2Gi", "16Gi"])}
        return node(
            name, draw.choice([0, 4]), **size, offers=offers, labels=labels, taints=taints, unschedulable=cordoned
        )

    def _size(self):
        draw = self.draw
        extras = {
            "memory": ["1Gi", "1500M"],
            "nvidia.com/gpu": [1, 3],
            "hugepages-2Mi": ["40Mi"],
            "ephemeral-storage": ["700Mi"],
        }
        spec = {"cpu": draw.choice(["100m", "100m", 1, "2500m"]), "asks": self._labels(extras, 0.12)}
        if self._chance(0.2):
            kinds = [{}, {"restartPolicy": "Always"}]
            spec["initContainers"] = [
                container(f"init-{n}", draw.randint(1, 3), **draw.choice(kinds)) for n in range(2)
            ]
        elif not spec["asks"] and self._chance(0.1):
            spec["resources"] = {"requests": {"cpu": draw.choice(["3", "7"])}}
        return spec

    def _running(self, name):
        draw, namespace = self.draw, self.draw.choice(list(NAMESPACES))
        spec = self._size() | {"nodeName": draw.choice(self.nodes), "volumes": [self._disk()] * self._chance(0.3)}
        if self._chance(0.15):
            spec["affinity"] = {"podAntiAffinity": {REQUIRED: self._some(self._pod_term)}}
        if self._chance(0.4):
            spec["initContainers"] = [*spec.get("initContainers", []), self._listener()]
        if self._chance(0.5):
            spec["volumes"] += volumes.mounting(*draw.sample(self.claims[namespace], 2))
        manifest = pod(name, namespace=namespace, labels=self._labels(POD_LABELS, 0.7), schedulerName="other", **spec)
        if self._chance(0.12):  # with no kubelet, it stays terminating
            manifest["metadata"]["annotations"]["terminate"] = ""
        if self._chance(0.08):
            manifest["status"] = {"phase": draw.choice(["Succeeded", "Failed"])}
        elif self._chance(0.25) and "resources" not in spec:  # in the middle of a resize
            actual, allocated = ({"cpu": str(draw.randint(0, 6))} for _ in range(2))
            status = {"name": "main", "image": "x", "imageID": "", "ready": True, "restartCount": 0}
            status |= {"resources": {"requests": actual}, "allocatedResources": allocated}
            pending = {"type": "PodResizePending", "status": "True", "reason": draw.choice(["Deferred", "Infeasible"])}
            manifest["status"] = {"containerStatuses": [status], "conditions": [pending]}
        return manifest

    def _nominee(self, name):
        spec = {"cpu": 3, "priority": self.draw.choice([0, 5]), "initContainers": [self._listener()]}
        manifest = pod(
            name, namespace=NOMINEES, schedulerName="default-scheduler", schedulingGates=[{"name": "x.io/y"}], **spec
        )
        return manifest | {"status": {"nominatedNodeName": self.draw.choice(self.nodes)}}

    def _toleration(self):
        draw = self.draw
        key = draw.choice(["gpu", "spot", "node.kubernetes.io/unschedulable"])
        match = draw.choice(
            [{"operator": "Exists"}, {"key": key, "operator": "Exists"}, {"key": key, "value": draw.choice("ab")}]
        )
        return match | {"effect": draw.choice(["", "", "NoSchedule", "NoExecute"])}

    def _expression(self, choices, operators=("In", "In", "NotIn", "Exists", "DoesNotExist")):
        key, operator = self.draw.choice(list(choices)), self.draw.choice(operators)
        if operator in ("Gt", "Lt"):
            return expression("cores", operator, self.draw.choice(["4", "16"]))
        return expression(key, operator, *(self.draw.choices(choices[key], k=2) if "In" in operator else ()))

    def _node_term(self):
        operators = ("In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt")
        term = (
            {"matchExpressions": self._some(lambda: self._expression(NODE_LABELS, operators))}
            if self._chance(0.8)
            else {}
        )
        if self._chance(0.3):
            term["matchFields"] = [
                expression("metadata.name", self.draw.choice(["In", "NotIn"]), self.draw.choice(self.nodes))
            ]
        return term

    def _selector(self):
        if self._chance(0.6):
            return {"labelSelector": {"matchLabels": {"app": self.draw.choice(POD_LABELS["app"])}}}
        by_expression = {
            "labelSelector": {
                "matchExpressions": [self._expression({key: POD_LABELS[key] for key in ("app", "canary")})]
            }
        }
        return self.draw.choice([by_expression] * 4 + [{"labelSelector": {}}, {}])

    def _pod_term(self):
        draw = self.draw
        term = {"topologyKey": draw.choice(["zone", "rack", HOST, HOST]), **self._selector()}
        if self._chance(0.25):  # all jobs but some, as in JobSet's exclusive placement
            key = draw.choice(["app", "version"])
            others = expression(key, "NotIn", *draw.sample(POD_LABELS[key], draw.choice([1, 1, 2])))
            term["labelSelector"] = {"matchExpressions": [expression(key, "Exists"), others]}
        if self._chance(0.3):
            term["namespaces"] = draw.sample(list(NAMESPACES), 2)
        if self._chance(0.3):
            # Berth weighs a nominated pod's room and not its labels, so no selector reaches those pods.
            selectors = [{"matchLabels": {"tier": "prod"}}, {"matchExpressions": [expression("tier", "Exists")]}]
            term["namespaceSelector"] = draw.choice(selectors + [{}] * ("matchLabels" in term.get("labelSelector", {})))
        if "labelSelector" in term and "version" not in str(term) and self._chance(0.3):  # a key may not be in both
            term[draw.choice(["matchLabelKeys", "mismatchLabelKeys"])] = ["version"]
        return term

    def _spread(self, key):
        constraint = {"topologyKey": key, "maxSkew": self.draw.choice([1, 1, 2]), "whenUnsatisfiable": "DoNotSchedule"}
        options = {
            "minDomains": [2, 4, 9],
            "nodeAffinityPolicy": ["Honor", "Ignore"],
            "nodeTaintsPolicy": ["Honor", "Ignore"],
        }
        constraint |= self._selector() | self._labels(options, 0.4)
        if "labelSelector" in constraint and self._chance(0.3):
            constraint["matchLabelKeys"] = ["version"]
        return constraint

    def _listener(self):
        """A sidecar's host ports count, and a plain init container's do not."""
        options = {"protocol": ["TCP", "UDP"], "hostIP": ["0.0.0.0", "192.0.2.1", "192.0.2.2"]}
        port = {"containerPort": 80, "hostPort": self.draw.choice([80, 80, 443]), **self._labels(options, 0.5)}
        return container("listener", 0, ports=[port], **({"restartPolicy": "Always"} if self._chance(0.85) else {}))

    def _disk(self):
        name, read_only = self.draw.choice("ab"), {"readOnly": self._chance(0.5)}
        sources = [
            {"iscsi": {"targetPortal": "portal", "iqn": f"iqn.2000-01.com.example:{name}", "lun": 0, **read_only}},
            {"rbd": {"monitors": self.draw.sample("lmn", 2), "image": name, **read_only}},
            {"gcePersistentDisk": {"pdName": name, **read_only}},
            {"awsElasticBlockStore": {"volumeID": f"vol-{name}", **read_only}},
        ]
        return {"name": "disk", **self.draw.choice(sources)}

    def _storage(self):
        draw = self.draw
        yield from CLASSES
        yield volumes.driver(reports_capacity=True)
        yield volumes.driver(OTHER_DRIVER, reports_capacity=False)
        for name in self.nodes:
            if self._chance(0.7):
                limits = {each: draw.randint(0, 4) for each in (DRIVER, OTHER_DRIVER, EBS) if self._chance(0.7)}
                yield volumes.node_drivers(name, limits)
        for index in range(5):
            where = draw.choice([None, {}, {"zone": draw.choice("abc")}, *[{HOST: draw.choice(self.nodes)}] * 3])
            largest = {"maximumVolumeSize": self._bytes()} if self._chance(0.3) else {}
            yield volumes.capacity(
                f"pool-{index}", draw.choice(["tracked", "tracked", "zonal"]), self._bytes(), where, **largest
            )
        for index in range(len(self.nodes)):
            yield self._free_volume(f"free-{index}")
        for namespace, names in self.claims.items():
            names += [f"{namespace}-{index}" for index in range(12)]
            for name in names:
                yield from self._claim(name, namespace)
        for index, name in enumerate(draw.sample(self.claims["one"], 4)):
            yield volumes.attachment(f"attached-{index}", draw.choice(self.nodes), f"pv-{name}")

    def _reach(self):
        return self.draw.choice([None, {"zone": self.draw.choice("abc")}, {HOST: self.draw.choice(self.nodes)}])

    def _free_volume(self, name):
        draw = self.draw
        options = {
            "modes": draw.choice([[ONCE], [ONCE, MANY]]),
            "labels": self._labels({"speed": ["fast", "slow"]}, 0.7),
        }
        options |= self._labels({"volumeMode": ["Block"]}, 0.1)
        # No two of one size, since kube-scheduler would pick between them at random.
        size = f"{draw.randint(1, 9) * 1024 + int(name.rpartition('-')[2])}Mi"
        manifest = volumes.volume(
            name, draw.choice(["local", "local", "zonal"]), size, where=self._reach() or self._reach(), **options
        )
        return manifest | {"status": {"phase": draw.choice(["Available"] * 6 + ["Released"])}}

    def _claim(self, name, namespace):
        draw = self.draw
        if self._chance(0.5):
            labels = self._labels({draw.choice([ZONE, OLD_ZONE]): ["p", "q", "p__q"]}, 0.4)
            modes = draw.choice([[ONCE], [MANY], [ONE_POD]])
            return volumes.bound_pair(name, namespace=namespace, modes=modes, where=self._reach(), labels=labels)
        options = {
            "modes": draw.choice([[ONCE], [ONCE], [MANY]]),
            "annotations": self._labels({SELECTED_NODE: self.nodes}, 0.15),
        }
        options |= self._labels({"selector": [{"matchLabels": {"speed": "fast"}}], "volumeMode": ["Block"]}, 0.12)
        class_name = draw.choice(["local"] * 3 + ["tracked"] * 3 + ["zonal"] * 2 + ["anywhere", "at-once", "missing"])
        # Likewise no two of one size.
        size = f"{draw.choice([1, 3, 5]) * 1024 - 1 - int(name.rpartition('-')[2])}Mi"
        made = [volumes.claim(name, class_name, size, namespace=namespace, **options)]
        if self._chance(0.15):  # an administrator has set a volume aside for it
            reference = {"namespace": namespace, "name": name}
            made.append(
                volumes.volume(f"pv-{name}", class_name, self._bytes(), where=self._reach(), claimRef=reference)
            )
        return made
