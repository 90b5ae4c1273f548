"""A vendor's part in reading the Node and its ResourceSlices."""

from collections.abc import Mapping


class ClusterRules:
    def maintenance(self, labels: Mapping[str, str]) -> str | None:
        """Why, by the Node's labels, the driver must be left alone for now."""
        return None

    def plugin_id(self, attributes: Mapping[str, str | None]) -> tuple[str, str] | None:
        """For a DRA device with a UUID, the resource and id that a device plugin would give it."""
        return None
