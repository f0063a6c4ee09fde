"""The stand-in's qnn-net-run, qnn-profile-viewer and benchmark_model. They really run the file."""

import argparse
import json
import os
import runpy
import sys
import time
from pathlib import Path

ADB = runpy.run_path(str(Path(__file__).with_name("adb.py")))
FAULT = ADB["fault"]()
TARGETS = {"SM8650": (57, 75), "SM8750": (69, 79)}
COLD_US, WARM_US = 90_000, 12_345


def parsed(values, switches=""):
    parser = argparse.ArgumentParser(allow_abbrev=False)
    for name in values.split():
        parser.add_argument(f"--{name}")
    for name in switches.split():
        parser.add_argument(f"--{name}", action="store_true")
    return parser.parse_args(sys.argv[3:])


def play_general_faults():
    if FAULT == "hang":
        time.sleep(600)
    if FAULT == "cable":
        (ADB["HOME"] / "unplugged").touch()
        sys.exit()


def written(array):
    data = (array.transpose(0, 3, 1, 2) if FAULT == "layout" else array).tobytes()
    return data[:-100] if FAULT == "truncated" else data


def tensors_of(binary):
    """The real runner reads these from the binary. The simulator refuses any that are untrue."""
    for path in Path(os.environ["ANVIL_EVAL_CACHE"], "compiled").iterdir():
        header, _, data = path.read_bytes()[32:].partition(b"\n")
        if data == binary:
            return json.loads(header)[:2]
    return sys.exit("Could not create context from binary")


def qnn_net_run():
    options = parsed(
        "backend retrieve_context input_list output_dir perf_profile profiling_level "
        "num_inferences keep_num_outputs",
        "use_native_input_files use_native_output_files",
    )
    assert options.use_native_input_files
    assert options.use_native_output_files
    model, arch = TARGETS[ADB["STATE"]["phones"][os.environ["SERIAL"]]["soc"]]
    needed = [
        Path(options.backend),
        Path(os.environ["LD_LIBRARY_PATH"], f"libQnnHtpV{arch}Stub.so"),
        Path(os.environ["ADSP_LIBRARY_PATH"], f"libQnnHtpV{arch}Skel.so"),
    ]
    if FAULT == "library" or not all(path.exists() for path in needed):
        sys.exit("[ ERROR ] Failed to load skel, error: 4000\nDevice Creation failure")
    print("Executing Graphs", flush=True)
    play_general_faults()

    import numpy as np
    import onnxruntime as ort
    import onnxruntime_qnn as qnn
    from onnx import helper

    binary = Path(options.retrieve_context).read_bytes()
    inputs, outputs = tensors_of(binary)
    names = [[x["tensor"] for x in side] for side in (inputs, outputs)]
    settings = {"embed_mode": 1, "source": qnn.get_ep_name(), "ep_cache_context": binary}
    node = helper.make_node("EPContext", *names, "context", domain="com.microsoft", **settings)
    kinds = {"float32": 1, "uint8": 2, "uint16": 4}
    declared = [
        [helper.make_tensor_value_info(x["tensor"], kinds[x["dtype"]], x["shape"]) for x in side]
        for side in (inputs, outputs)
    ]
    opsets = [helper.make_opsetid("", 19), helper.make_opsetid("com.microsoft", 1)]
    graph = helper.make_graph([node], "context", *declared)
    wrapper = helper.make_model(graph, opset_imports=opsets, ir_version=9)
    ort.register_execution_provider_library(qnn.get_ep_name(), qnn.get_library_path())
    chosen = ort.SessionOptions()
    chosen.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    chosen.add_provider_for_devices(
        [device for device in ort.get_ep_devices() if device.ep_name == qnn.get_ep_name()],
        {"backend_path": qnn.get_qnn_htp_path(), "soc_model": str(model), "htp_arch": str(arch)},
    )
    session = ort.InferenceSession(wrapper.SerializeToString(), chosen)

    lines = Path(options.input_list).read_text().splitlines()
    count = int(options.num_inferences or len(lines))
    for number in range(int(options.keep_num_outputs or count)):
        files = dict(item.split(":=") for item in lines[number % len(lines)].split())
        feed = {
            x["tensor"]: np.fromfile(files[x["tensor"]], x["dtype"]).reshape(x["shape"])
            for x in inputs
        }
        folder = Path(options.output_dir, f"Result_{number}")
        folder.mkdir()
        for name, array in zip(names[1], session.run(names[1], feed), strict=True):
            ending = ".raw" if array.dtype == np.float32 else "_native.raw"
            (folder / f"{name}{ending}").write_bytes(written(array))
    times = [COLD_US, *range(WARM_US, WARM_US + count - 1)]
    Path(options.output_dir, "qnn-profiling-data_0.log").write_text(json.dumps(times))
    print("Finished Executing Graphs")


def qnn_profile_viewer():
    options = parsed("input_log output")
    rows = [
        "Msg Timestamp, Message, Time, Unit of LatencyTest, Timing Source, Event Level, "
        "Event Identifier",
        "0,INIT,250000,US,NETRUN,ROOT,null",
    ]
    for number, microseconds in enumerate(json.loads(Path(options.input_log).read_text())):
        rows.append(f"{number},EXECUTE,{microseconds},US,NETRUN,ROOT,Graph 0: graph")
        rows.append(f"{number},EXECUTE,{microseconds - 900},US,BACKEND,ROOT,QNN (execute) time")
    Path(options.output).write_text("\n".join([*rows, "9,DE-INIT,7000,US,NETRUN,ROOT,null"]))


def benchmark_model():
    options = parsed(
        "graph use_nnapi use_xnnpack dry_run nnapi_accelerator_name nnapi_allow_fp16 "
        "require_full_delegation input_layer input_layer_shape input_layer_value_files "
        "output_filepath warmup_runs num_runs warmup_min_secs min_secs "
        "delegate_serialize_dir delegate_serialize_token"
    )
    if FAULT == "library":
        sys.exit('CANNOT LINK EXECUTABLE "benchmark_model": library "libc++_shared.so" not found')
    offered = ["mtk-gpu_shim", "mtk-neuron_shim", *["mtk-mdla_shim"] * (FAULT != "no apu")]
    print(f"INFO: STARTING!\nINFO: NNAPI accelerators available: [{','.join(offered)}]", flush=True)
    if options.dry_run:
        return
    assert options.nnapi_accelerator_name == "mtk-mdla_shim"
    play_general_faults()
    if FAULT == "partial delegation" and options.require_full_delegation == "true":
        sys.exit("ERROR: Disallowed CPU fallback detected.\nERROR: Benchmarking failed.")
    # As NNAPI does: it needs both options and an existing folder, and trusts the token.
    graph = Path(options.graph).read_bytes()
    folder, token = options.delegate_serialize_dir, options.delegate_serialize_token
    kept = Path(folder, token) if folder and token and Path(folder).is_dir() else None
    if kept and kept.exists():
        graph = kept.read_bytes()
    else:
        with (ADB["HOME"] / "calls").open("a") as calls:
            print(json.dumps(["compile", options.graph]), file=calls)
        if kept:
            kept.write_bytes(graph)
    delegate = "XNNPACK" if FAULT == "cpu delegate" else "NNAPI"
    extent = "partially" if FAULT and "partial" in FAULT else "completely"
    print(
        f"INFO: Explicitly applied {delegate} delegate, and the model graph will be {extent} "
        "executed by the delegate."
    )

    import numpy as np
    from ai_edge_litert.interpreter import Interpreter

    interpreter = Interpreter(model_content=graph)
    interpreter.allocate_tensors()
    files = dict(item.split(":") for item in options.input_layer_value_files.split(","))
    layers = options.input_layer.split(","), options.input_layer_shape.split(":")
    for tensor, name, shape in zip(interpreter.get_input_details(), *layers, strict=True):
        assert name == tensor["name"]
        values = np.fromfile(files[name], tensor["dtype"]).reshape([*map(int, shape.split(","))])
        interpreter.set_tensor(tensor["index"], values)
    interpreter.invoke()
    results = [interpreter.get_tensor(x["index"]) for x in interpreter.get_output_details()]
    Path(options.output_filepath).write_bytes(b"".join(map(written, results)))
    print(
        f"INFO: Inference timings in us: Init: 800000, First inference: {COLD_US}, "
        f"Warmup (avg): 30000, Inference (avg): {WARM_US:e}"
    )


if __name__ == "__main__":
    globals()[sys.argv[2].replace("-", "_")]()
