"""Sessions of ONNX Runtime that have Lissom's plugin."""

import functools

import onnx
import onnxruntime

import onnxruntime_ep_lissom

NAME = onnxruntime_ep_lissom.get_ep_name()
HOST = tuple(int(part) for part in onnxruntime.__version__.split(".")[:2])
# An older host does not give a fused node the values that its bodies capture.
PASSES_CAPTURES = HOST >= (1, 27)


@functools.cache
def devices():
    """By the names that Lissom has for them."""
    path = onnxruntime_ep_lissom.get_library_path()
    onnxruntime.register_execution_provider_library("lissom", path)
    ours = [device for device in onnxruntime.get_ep_devices() if device.ep_name == NAME]
    return {device.ep_metadata["device"]: device for device in ours}


def full_name(device):
    return "cuda:0" if device == "cuda" else device


def session_options(device, options=None, config=None, fallback=False):
    """Without `fallback`, a session that would leave a node to ONNX Runtime is refused."""
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = 1
    settings.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    settings.add_session_config_entry("session.disable_cpu_ep_fallback", str(int(not fallback)))
    for key, value in (config or {}).items():
        settings.add_session_config_entry(key, str(value))
    spelled = {key: str(value) for key, value in (options or {}).items()}
    settings.add_provider_for_devices([devices()[full_name(device)]], spelled)
    return settings


def start(model, settings):
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
    return onnxruntime.InferenceSession(source, settings, enable_fallback=False)


def session(model, device, options=None, **how):
    return start(model, session_options(device, options, **how))


def regions(session, provider=NAME):
    """The sorted operators of each part that the provider has."""
    return [
        sorted(node.op_type for node in part.get_nodes())
        for part in session.get_provider_graph_assignment_info()
        if part.ep_name == provider
    ]


def left(session):
    """The operators that ONNX Runtime runs itself."""
    return sorted(name for part in regions(session, "CPUExecutionProvider") for name in part)


def run(session, feed):
    names = [port.name for port in session.get_outputs()]
    return dict(zip(names, session.run(None, feed), strict=True))
