"""Apache YuniKorn. There is no group object: any pod may carry the task groups, and Spark's driver alone does."""

import re
from functools import lru_cache

from msgspec.structs import replace

from scheduler.kube.dialects.base import Dialect, Says
from scheduler.kube.dialects.fields import invalid
from scheduler.kube.dialects.task_groups import decode_task_groups
from scheduler.kube.objects import PodObject
from scheduler.model.groups import Group

APP_ID = "yunikorn.apache.org/app-id"
QUEUE = "yunikorn.apache.org/queue"
TASK_GROUP_NAME = "yunikorn.apache.org/task-group-name"
TASK_GROUPS = "yunikorn.apache.org/task-groups"
POLICY = "yunikorn.apache.org/schedulingPolicyParameters"
_OLD_APP_ID, _OLD_QUEUE, _SPARK_APP_ID = "applicationId", "queue", "spark-app-selector"
_TIMEOUT = re.compile(r"(?:^| )placeholderTimeoutInSeconds=([0-9]{1,9})(?: |$)")
_LONGEST_TEXT = 65_536


class YuniKorn(Dialect):
    keys = (QUEUE, _OLD_QUEUE, TASK_GROUP_NAME, TASK_GROUPS)

    def read_pod(self, pod: PodObject) -> Says:
        labels, annotations = pod.metadata.labels, pod.metadata.annotations
        role, text = annotations.get(TASK_GROUP_NAME, ""), annotations.get(TASK_GROUPS, "")
        application = labels.get(APP_ID) or annotations.get(APP_ID) or labels.get(_OLD_APP_ID)
        path = labels.get(_OLD_QUEUE, "")
        if not (application or role or text or path.startswith("root.")):
            path = ""  # so plain a label may well mean something else
        queue = _leaf(labels.get(QUEUE) or annotations.get(QUEUE) or path)
        if not role and not text:  # an application alone is no gang
            return Says(queue=queue)
        name = application or labels.get(_SPARK_APP_ID, "")
        if name.endswith("autogen"):  # its admission controller gives this to a whole namespace
            name = ""
        if len(text) > _LONGEST_TEXT:
            error = f"it has {len(text)} characters, and Berth's limit is {_LONGEST_TEXT}"
            group = Group(fault=invalid(f"The annotation {TASK_GROUPS}", error))
        else:
            timeout = _TIMEOUT.search(annotations.get(POLICY, ""))
            group = _decode(text, int(timeout[1]) if timeout else 0)
        return Says(name, role, queue, inline=group, fault=group.fault)


def _leaf(path: str) -> str:
    """Berth's queues have cluster-wide names, and a namespace that has a queue may not use `default`."""
    return "" if path.lower() in ("default", "root.default") else path.lower().rpartition(".")[2]


@lru_cache(maxsize=512)  # every member of a gang may carry the same text
def _decode(text: str, timeout: int) -> Group:
    return replace(decode_task_groups(text or "[]", f"The annotation {TASK_GROUPS}"), timeout=timeout)
