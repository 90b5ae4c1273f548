"""Send patches to Nodes and to the control ConfigMap."""

from functools import partial

from remediator.cluster.client import ApiError, Client
from remediator.model.node_patches import Changes, NodePatch
from remediator.model.objects import FIELD_MANAGER
from remediator.model.view import CONTROL_CONFIG_MAP


def send_patch(client: Client, patch: NodePatch, manager: str = FIELD_MANAGER) -> None:
    client.request("PATCH", patch.path, {"fieldManager": manager}, patch.body)


def write_control(client: Client, namespace: str, data: Changes) -> None:
    """A pause may race the breaker to create the ConfigMap, and neither may be lost."""
    folder = f"/api/v1/namespaces/{namespace}/configmaps"
    patch = partial(client.request, "PATCH", f"{folder}/{CONTROL_CONFIG_MAP}", body={"data": data})
    try:
        patch()
        return
    except ApiError as error:
        if error.status != 404:
            raise
    present = {key: value for key, value in data.items() if value is not None}
    try:
        client.request(
            "POST", folder, body={"metadata": {"name": CONTROL_CONFIG_MAP}, "data": present}
        )
    except ApiError as error:
        if error.status != 409:
            raise
        patch()
