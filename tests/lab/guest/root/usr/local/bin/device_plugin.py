#!/usr/bin/python3
"""Stands in for NVIDIA's device plugin, and like it lists the GPUs only when it (re)starts.

LAB_RESOURCE, LAB_SOCKET and LAB_IDS make it another vendor's.
"""

import ctypes
import os
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
from google.protobuf import descriptor_pb2, message_factory

RESOURCE = os.environ.get("LAB_RESOURCE", "nvidia.com/gpu")
PRESENT_IDS = Path("/run/host/gpu-ids")
UNHEALTHY_IDS = Path("/run/lab/unhealthy-ids")
KUBELET = Path("/var/lib/kubelet/device-plugins/kubelet.sock")
SOCKET = KUBELET.with_name(os.environ.get("LAB_SOCKET", "nvidia-gpu.sock"))

# The fields of deviceplugin/v1beta1 that are used, in the order of their numbers. [T] is a list.
SCHEMA = {
    "Registration": {"version": str, "endpoint": str, "resource": str},
    "Device": {"id": str, "health": str},
    "Devices": {"devices": ["Device"]},
    "ContainerRequest": {"ids": [str]},
    "Request": {"containers": ["ContainerRequest"]},
    "Variable": {"name": str, "value": str},
    "ContainerResponse": {"environment": ["Variable"]},
    "Response": {"containers": ["ContainerResponse"]},
}


def message_classes():
    file = descriptor_pb2.FileDescriptorProto(name="plugin.proto", syntax="proto3")
    for name, fields in SCHEMA.items():
        message = file.message_type.add(name=name)
        for number, (field_name, kind) in enumerate(fields.items(), 1):
            field = message.field.add(name=field_name, number=number, label="LABEL_OPTIONAL")
            if isinstance(kind, list):
                field.label, kind = field.LABEL_REPEATED, kind[0]
            if kind is str:
                field.type = field.TYPE_STRING
            else:
                field.type, field.type_name = field.TYPE_MESSAGE, kind
    return message_factory.GetMessages([file])


MESSAGES = message_classes()


def encode(message, **fields):
    return MESSAGES[message](**fields).SerializeToString()


def allocate(request, _context):
    containers = [
        {"environment": [{"name": "NVIDIA_VISIBLE_DEVICES", "value": ",".join(container.ids)}]}
        for container in MESSAGES["Request"].FromString(request).containers
    ]
    return encode("Response", containers=containers)


def start_server(ids):
    def list_and_watch(_request, context):
        unhealthy, sent = set(), None
        while context.is_active():
            unhealthy |= set(UNHEALTHY_IDS.read_text().split())  # never forgotten while it runs
            devices = [
                {"id": id_, "health": "Unhealthy" if id_ in unhealthy else "Healthy"} for id_ in ids
            ]
            if devices != sent:
                yield encode("Devices", devices=devices)
                sent = devices
            time.sleep(1)

    methods = {
        "GetDevicePluginOptions": grpc.unary_unary_rpc_method_handler(lambda *_: b""),
        "ListAndWatch": grpc.unary_stream_rpc_method_handler(list_and_watch),
        "Allocate": grpc.unary_unary_rpc_method_handler(allocate),
    }
    service = grpc.method_handlers_generic_handler("v1beta1.DevicePlugin", methods)
    server = grpc.server(ThreadPoolExecutor(4), [service])
    server.add_insecure_port(f"unix:{SOCKET}")
    server.start()
    return server


def register():
    request = encode("Registration", version="v1beta1", endpoint=SOCKET.name, resource=RESOURCE)
    options = [("grpc.default_authority", "localhost")]
    with grpc.insecure_channel(f"unix:{KUBELET}", options) as channel:
        call = channel.unary_unary("/v1beta1.Registration/Register")
        call(request, timeout=300, wait_for_ready=True)


def take_a_watcher():
    """The real plugin watches the kubelet's socket with inotify, and ends if it cannot."""
    if ctypes.CDLL(None, use_errno=True).inotify_init() < 0:
        sys.exit(f"failed to create FS watcher: {os.strerror(ctypes.get_errno()).lower()}")


def main():
    take_a_watcher()
    signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
    while True:
        ids = (os.environ.get("LAB_IDS") or PRESENT_IDS.read_text()).split()
        server = start_server(ids)
        register()
        print(f"Registered {RESOURCE} with the kubelet: {' '.join(ids)}", flush=True)
        while SOCKET.exists():  # a kubelet that starts empties the folder
            time.sleep(1)
        server.stop(0).wait()


if __name__ == "__main__":
    main()
