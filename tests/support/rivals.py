"""Pending pods of the default scheduler, and the taint with which Berth keeps them off held room."""

from scheduler.model.names import HELD_ROOM
from tests.support.helm import NAMESPACE
from tests.support.objects import pod, taint


def rival(name, gpus=0, **options):
    return pod(name, gpus, schedulerName="default-scheduler", **options)


def held_room(owner=NAMESPACE, **fields):
    return taint(HELD_ROOM, value=owner) | fields
