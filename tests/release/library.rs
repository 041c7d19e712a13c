//! Each public item of the release's library crates, with its fields, variants and functions.
//!
//! Nothing here runs: the test is that it compiles. An item that is renamed leaves a deprecated alias.

#![allow(deprecated, unused_imports, reason = "the old names are what is checked, and naming one is enough")]

macro_rules! fields {
    ($type:ident: $($field:tt),+) => {
        let _ = |it: &$type| {
            $(let _ = &it.$field;)+
        };
    };
}

macro_rules! variants {
    ($type:ident: $($variant:ident $(($($field:tt)+))?),+) => {
        let _ = |it: &$type| {
            $(let _ = matches!(it, $type::$variant { $($($field: _,)+)? .. });)+
        };
    };
}

macro_rules! functions {
    ($type:ident: $($function:ident),+) => {
        $(let _ = $type::$function;)+
    };
}

// A generic function or a trait's method can only be named in a call.
const _: fn() = || {
    use std::path::Path;
    use std::time::Duration;

    use linewatch_capture::{Capture, Generator};
    use linewatch_core::config::model::ModelConfig;
    use linewatch_core::config::{Config, Problems, Table};
    use linewatch_core::delivery::Outbox;
    use linewatch_core::detection::Detection;
    use linewatch_core::detector::Detector;
    use linewatch_core::secret::Secret;
    use linewatch_governor::Faults;
    use linewatch_governor::Recovery;
    use linewatch_governor::simulation::Trial;
    use linewatch_model::OnnxWriter;
    use linewatch_model::graph::Tensor;
    use linewatch_platform::Tree;
    use linewatch_web::Appliance;

    let _ = |it: &Capture, spec| it.watch("", spec, drop);
    let _ = Generator::new(4, 4, 1, || |_: Duration, _: &mut [u8]| ());
    let _ = |it: &Config, problems| it.check_labels(|_| None, problems);
    let _ = |it: &mut Problems, table: &mut Config| {
        Problems::of(table);
        it.add("", "");
        it.nested("", table);
        it.each("", std::slice::from_ref(table));
        Table::validate(table, it);
        Table::resolve_paths(table, Path::new(""));
    };
    let _ = |bounds| Detection::new("", 1.0, bounds);
    let _ = Secret::new("");
    let _ = ModelConfig::new("");
    let _ = |it: &mut Faults| it.news(Duration::ZERO, &[String::new()]);
    let _ = |it: &mut Recovery, evidence| it.step(Duration::ZERO, evidence, |_| true);
    let _ = |it: &Trial, policy| it.run(policy, drop);
    let _ = OnnxWriter::node_with_outputs::<2>;
    let _ = [Tensor::from_floats(&[1], [0.0]), Tensor::from_ints(&[1], [0])];
    let _ = |it: &Tree| (it.locate(""), it.read(""), it.value::<u8>(""), it.has(""), it.write("", 0), it.list("", ""));
    let _ = |it: &Tree| it.with_socket("", |_| Ok(()));

    type AnyOutbox = dyn Outbox;
    type AnyDetector = dyn Detector;
    type AnyAppliance = dyn Appliance;
    functions!(AnyOutbox: poll_after, accept);
    functions!(AnyDetector: detect, max_batch, gpu_context, non_finite_candidates);
    functions!(AnyAppliance: config, health, counts, events, update, snapshot_dir, picture, change_rule);
};

const _: fn() = || {
    use linewatch_capture::{
        Camera, Capture, CaptureError, Generator, Picture, RateGate, Reader, Report, StreamInfo, open_pipelines,
        preflight, stuck_pipelines, thread_name, warm_up,
    };
    functions!(Camera: set_wanted_fps);
    functions!(Capture: new, read);
    fields!(CaptureError: fault, detail);
    functions!(Picture: jpeg, rgb, frame, number, position, decoded_at, with_detections);
    functions!(RateGate: new, set_fps, admit);
    functions!(Reader: next_picture, info);
    variants!(Report: Streaming(0), Frame(0), Overrun(0), Picture(0 1), Failed(0));
    fields!(StreamInfo: decoder, memory, fallback);
};

const _: fn() = || {
    use linewatch_conveyor::{Conveyor, FRAME_BYTES, HEIGHT, LABELS, MODEL, Marks, NAME, Part, WIDTH};
    functions!(Conveyor: new, render, frame, parts, crossed);
    fields!(Marks: found, missed, wrong);
    functions!(Marks: add, precision, recall);
    fields!(Part: id, label, bounds, visible);
};

const _: fn() = || {
    use linewatch_core::board::{Board, Clock, Rail, Usage, Zone};
    fields! {
        Board: module, part, jetson_linux, simulated, power_mode, power_modes, power_w, power_limit_w, temperature_c,
        throttle_point_c, throttled, throttle_causes, overcurrent_events, zones, rails, gpu_clock, cpu_clock,
        memory_clock, gpu_load_percent, cpu_load_percent, fan_percent, fan_rpm, memory, gpu_memory, disk, reset_reason,
        joules_per_frame, problems
    }
    fields!(Clock: mhz, max_mhz);
    fields!(Rail: name, power_w);
    fields!(Usage: used_bytes, total_bytes);
    fields!(Zone: name, temperature_c);
};

const _: fn() = || {
    use linewatch_core::camera::{CameraFault, CameraHealth, CameraState, FrameMemory, PictureFault};
    variants! {
        CameraFault: Refused, LoginRefused, TimedOut, NotFound, Unavailable, NoDecoder, MissingPlugin, BadStream,
        Disconnected, WorkerDown, CrashedWorker
    }
    fields! {
        CameraHealth: name, state, reason, detail, picture, fps, source_fps, target_fps, below_floor, frame_age_s,
        frames, dropped, skipped, reconnects, width, height, decoder, memory
    }
    variants!(CameraState: Connecting, Streaming, Reconnecting, Paused, SetAside);
    functions!(CameraState: is_up);
    variants!(FrameMemory: Gpu, Host, Copied);
    variants!(PictureFault: Frozen, Black, Covered);
};

const _: fn() = || {
    use linewatch_core::command::{Command, Permission, Reply, Request};
    variants! {
        Command: SetPowerMode(mode), SetBudget(budget_w), SetCameraRate(camera fps), Pause(camera), Resume(camera),
        Snapshot(camera), SupportBundle, ResetCounter(camera rule), ApplyConfig(config timeout_s), UpdateModel(url
        sha256 signature model), RollbackModel(model), Restart, Reboot, Update(url), UpdateRollback
    }
    functions!(Command: permission);
    variants! {
        Permission: SetPowerMode, SetBudget, SetCameraRate, Pause, Snapshot, SupportBundle, ResetCounter, ApplyConfig,
        UpdateModel, Restart, Reboot, Update, UpdateRollback
    }
    fields!(Reply: id, ok, time, result, error);
    functions!(Reply: new);
    fields!(Request: id, expires, command);
};

const _: fn() = || {
    use linewatch_core::config::{
        Config, ConfigError, DEFAULT_MODEL, MAX_CAMERAS, Mistake, Models, Problems, Table, decode_text, folder_of,
        load, load_and_check, nearest, parse, parse_and_check, read_text,
    };
    fields!(Config: node, model, models, mqtt, http, health, power, snapshots, cameras);
    functions!(Config: models_in_use, model_mut, detector_of, load, parse);
    fields!(ConfigError: mistakes);
    functions!(ConfigError: in_file);
    fields!(Mistake: line, message, excerpt);
    functions!(Problems: into_list, name);
};

const _: fn() = || {
    use linewatch_core::config::camera::{
        Address, CameraConfig, CameraSpec, CaptureSpec, ColorRange, DeviceFormat, Login, MatrixName, Source,
        SourceText, Stages, Transport,
    };
    fields!(Address: origin, path, logins);
    functions!(Address: url);
    fields! {
        CameraConfig: name, source, fps, min_fps, priority, model, classifier, classify, username, password, transport,
        resolution, format, rotate, color_matrix, color_range, timeout_s, blank_alarm_s, frozen_alarm_s, unpaced, zones,
        lines, masks
    }
    functions!(CameraConfig: floor_fps, spec, stages);
    fields!(CameraSpec: name, fps, floor_fps, priority, capture, stages);
    fields! {
        CaptureSpec: source, username, password, transport, resolution, format, rotate, color_matrix, color_range,
        timeout, blank_alarm, frozen_alarm, unpaced
    }
    functions!(CaptureSpec: new);
    variants!(ColorRange: Limited, Full);
    variants!(DeviceFormat: Mjpeg, Raw);
    fields!(Login: user, password);
    variants!(MatrixName: Bt601, Bt709, Bt2020);
    variants!(Source: File(0), Rtsp(0), Http(0), V4l2(0), Csi(0), Gige(0), Pipeline(0), Conveyor);
    functions!(SourceText: parse);
    fields!(Stages: detector, classifier, classify);
    variants!(Transport: Tcp, Udp);
};

const _: fn() = || {
    use linewatch_core::config::http::{HttpConfig, ServerTls};
    fields!(HttpConfig: listen, password, hosts, tls);
    functions!(HttpConfig: address);
    fields!(ServerTls: certificate, key);
};

const _: fn() = || {
    use linewatch_core::config::model::{
        Activation, BUILTIN_CONVEYOR, BoxFormat, ChannelOrder, Device, Family, Labels, MAX_BATCH, MAX_INPUT_SIDE,
        ModelConfig, Precision, Resize, TensorrtConfig, check_batch, check_fraction,
    };
    variants!(Activation: None, Sigmoid, Softmax);
    functions!(Activation: name);
    variants!(BoxFormat: Xyxy, Cxcywh, XyxyNormalized, CxcywhNormalized);
    functions!(BoxFormat: name);
    variants!(ChannelOrder: Rgb, Bgr);
    functions!(ChannelOrder: name);
    variants!(Device: Auto, Cpu, Cuda, OnnxruntimeCpu, OnnxruntimeCuda, Tensorrt);
    functions!(Device: name);
    variants! {
        Family: Yolov8, Yolov5, Yolox, YoloxDecoded, YoloEndToEnd, DeepstreamYolo, UltralyticsRtDetr, RtDetr, Detr,
        RfDetr, Classifier
    }
    functions!(Family: name);
    variants!(Labels: Names(0), File(0));
    fields! {
        ModelConfig: path, device, score, iou, batch, labels, family, input_size, channels, pixel_max, mean, std,
        resize, padding, box_format, activation, nms, onnxruntime_library, tensorrt
    }
    functions!(ModelConfig: is_builtin, resolve_paths, thresholds);
    variants!(Precision: Fp32, Fp16, Int8);
    functions!(Precision: name);
    variants!(Resize: Letterbox, TopLeft, Stretch);
    functions!(Resize: name);
    fields!(TensorrtConfig: precision, calibration_table, dla_core);
};

const _: fn() = || {
    use linewatch_core::config::mqtt::{
        Broker, DetectionsConfig, DetectionsMode, HomeAssistantConfig, MqttConfig, OutboxConfig, Protocol,
        SparkplugConfig, TlsConfig, check_prefix,
    };
    fields!(Broker: host, port, tls);
    fields!(DetectionsConfig: mode, max_per_s);
    variants!(DetectionsMode: All, OnChange, Off);
    fields!(HomeAssistantConfig: prefix);
    fields! {
        MqttConfig: brokers, protocol, username, password, client_id, prefix, keep_alive_s, trust_acks, tls, detections,
        outbox, commands, model_key, sparkplug, home_assistant
    }
    functions!(MqttConfig: new);
    fields!(OutboxConfig: max_mb, commit_interval_ms);
    variants!(Protocol: Auto, V5, V311);
    fields!(SparkplugConfig: group, primary_host, aliases);
    fields!(TlsConfig: ca, certificate, key, warn_days);
};

const _: fn() = || {
    use linewatch_core::config::node::{HealthConfig, NodeConfig, SnapshotConfig};
    fields!(HealthConfig: interval_s);
    fields!(NodeConfig: id, state_dir);
    functions!(NodeConfig: salvage_state_dir);
    fields!(SnapshotConfig: max_mb, max_side);
};

const _: fn() = || {
    use linewatch_core::config::power::PowerConfig;
    fields!(PowerConfig: budget_w, max_temp_c, mode);
    functions!(PowerConfig: validate);
};

const _: fn() = || {
    use linewatch_core::config::rules::{
        Anchor, Directions, LineConfig, MAX_CORNERS, MAX_RULES, MaskConfig, Point, ZoneConfig, admits, is_same_label,
        validate,
    };
    variants!(Anchor: Center, Bottom);
    variants!(Directions: Both, Forward, Backward);
    fields!(LineConfig: name, points, labels, verdicts, anchor, direction, snapshot);
    fields!(MaskConfig: name, points, labels);
    fields!(ZoneConfig: name, points, labels, verdicts, anchor, min_dwell_s, dwell_alarm_s, snapshot);
};

const _: fn() = || {
    use linewatch_core::counts::{CounterKey, Counts, LineCount, RuleCounts, Tally, Totals, ZoneCount};
    fields!(CounterKey: camera, rule, label, tally);
    functions!(CounterKey: is_reset_by);
    fields!(Counts: time, zones, lines);
    fields!(LineCount: forward, backward);
    type LineCounts = RuleCounts<LineCount>;
    fields!(LineCounts: total, labels);
    variants!(Tally: Entered, Left, Forward, Backward);
    fields!(ZoneCount: entered, left, occupancy);
};

const _: fn() = || {
    use linewatch_core::delivery::{LinkHealth, LinkProblem, LinkProblemKind, Outbox, OutboxHealth, QueuedEvent};
    fields! {
        LinkHealth: connected, broker, protocol, connections, problem, last_problem, dropped_live, dropped_commands,
        certificate_expires, certificate_warning, sparkplug_online
    }
    fields!(LinkProblem: kind, message, since);
    variants! {
        LinkProblemKind: Unreachable, LoginRefused, CertificateExpired, CertificateRefused, BadCredentials, TopicDenied,
        Refused
    }
    fields!(OutboxHealth: epoch, depth, bytes, oldest_age_s, dropped, problem, set_aside);
    fields!(QueuedEvent: seq, payload);
};

const _: fn() = || {
    use linewatch_core::detection::{BoundingBox, Detection, FrameDetections, Verdict};
    fields!(BoundingBox: x1, y1, x2, y2);
    functions!(BoundingBox: area, iou);
    fields!(Detection: label, score, bounds, verdict);
    fields!(FrameDetections: time, frame, width, height, detections);
    fields!(Verdict: label, score);
};

const _: fn() = || {
    use linewatch_core::detector::{DetectError, Detector, GpuContext, MAX_DETECTIONS, Thresholds};
    variants!(DetectError: Frame(0), Engine(0));
    fields!(GpuContext: handle, device);
    fields!(Thresholds: score, iou);
};

const _: fn() = || {
    use linewatch_core::durable::write_durably;
};

const _: fn() = || {
    use linewatch_core::event::{Direction, Event, EventKind, NewEvent, Object};
    variants!(Direction: Forward, Backward);
    fields!(Event: epoch, seq, boot_id, clock_synchronised, what);
    variants! {
        EventKind: ZoneEntered(object), ZoneLeft(object dwell_s), DwellExceeded(object dwell_s), LineCrossed(object
        direction), CoverageGap(from to reason ongoing), CounterReset, CameraChanged(state reason), PictureFault(fault),
        PictureRestored, ResolutionChanged(width height), WorkerRestarted(reason), ModelChanged(model digest),
        ConfigApplied, ConfigRejected(reason), AlarmRaised(alarm message), AlarmCleared(alarm), EventsLost(first_seq
        last_seq count reason), StoreReplaced(set_aside_as reason), Update(0), Power(0)
    }
    fields!(NewEvent: time, camera, rule, kind);
    functions!(NewEvent: now, on_camera, counter);
    fields!(Object: label, track, verdict, snapshot);
};

const _: fn() = || {
    use linewatch_core::frame::{
        ColorMatrix, Colorimetry, Frame, FrameError, MAX_FRAME_SIDE, Orientation, PixelFormat, Pixels, Plane,
    };
    variants!(ColorMatrix: Bt601, Bt709, Bt2020);
    fields!(Colorimetry: matrix, full_range);
    functions!(Colorimetry: yuv_to_rgb);
    fields!(Frame: width, height, format, colorimetry, orientation, pixels);
    functions!(Frame: packed, upright_size, crop, validate);
    variants!(FrameError: Size(0 1), ShortPlane(0));
    fields!(Orientation: transpose, mirror_x, mirror_y);
    variants!(PixelFormat: Nv12, P010, I420, Rgb, Rgba, Gray);
    functions!(PixelFormat: plane_sizes);
    variants!(Pixels: Host(0), Device(0));
    type HostPlane = Plane<&'static [u8]>;
    fields!(HostPlane: data, stride);
};

const _: fn() = || {
    use linewatch_core::health::{Dropped, Health, ModelHealth, VisionHealth};
    fields!(Dropped: tracks, snapshots, requests);
    fields! {
        Health: time, node, version, uptime_s, boot_id, clock_synchronised, alarms, cameras, vision, board, power, mqtt,
        outbox, dropped
    }
    fields!(ModelHealth: digest, engine, fallback);
    fields! {
        VisionHealth: ready, model, digest, engine, fallback, models, frames, overload_fps, latency_p99_ms, non_finite,
        unclassified, restarts
    }
};

const _: fn() = || {
    use linewatch_core::power::{
        Caps, Envelope, Heartbeat, Inference, Load, MAX_REQUEST_BYTES, Notice, PowerCause, PowerEvent, PowerState,
        PowerStatus, RecoveryStep, Reply, Report, Request, SOCKET_PATH,
    };
    fields!(Caps: gpu_hz, cpu_share, memory_share);
    fields!(Envelope: idle_w, full_w, throttle_c, default_max_temp_c, gpu_steps_hz);
    functions!(Envelope: LOWEST_LIMIT_C, check);
    fields!(Heartbeat: budget_w, max_temp_c, load, inference, csi_streaming, csi_stalled, received);
    variants!(Inference: Idle, Working, Stalled);
    fields!(Load: wanted_fps, essential_fps, achieved_fps);
    fields!(Notice: number, time, event);
    variants!(PowerCause: Temperature, PowerBudget, Overcurrent, StaleSensor);
    variants! {
        PowerEvent: PowerState(state cause reason), PowerMode(mode applied reason), Recovery(step reason),
        Restarted(what reason), BoardFault(reason)
    }
    functions!(PowerEvent: kind, reason);
    variants!(PowerState: Normal, Capped, Shedding, Stopped);
    fields!(PowerStatus: watchdog, state, cause, budget_w, max_temp_c, load_budget_fps, degraded, events_dropped);
    variants!(RecoveryStep: RestartArgus, RestartWorker, RestartService, Reboot, Degraded, Recovered);
    variants!(Reply: Report(0), Done(0), Refused(0));
    fields!(Report: board, status, notices, restart_worker);
    variants!(Request: Heartbeat(0), Status, SetPowerMode(name), Reboot);
};

const _: fn() = || {
    use linewatch_core::secret::{Password, PasswordError, Secret, read_pem};
    variants!(Password: File(0), Credential(0), Inline(0));
    functions!(Password: read, anchor);
    variants!(PasswordError: Unreadable(path cause), NoCredentials(0));
    functions!(Secret: expose);
};

const _: fn() = || {
    use linewatch_core::time::Timestamp;
    functions!(Timestamp: now, from_unix_ms, unix_ms);
};

const _: fn() = || {
    use linewatch_core::track::{SceneFrame, Track};
    fields!(SceneFrame: camera, detections, tracks, occupancy);
    fields!(Track: id, label, score, bounds, verdict);
};

const _: fn() = || {
    use linewatch_core::update::{
        Fingerprint, JOURNAL, Journal, JournalEntry, MAX_SOURCE_BYTES, SERVICE, SOCKET, Service, TRIAL, UpdateReply,
        UpdateReport, UpdateRequest, UpdateStage, is_bundle_url, on_trial,
    };
    fields!(Fingerprint: digest, built_in, engine, scores);
    fields!(Journal: format, entries);
    functions!(Journal: read, last_step, after);
    fields!(JournalEntry: time, report);
    fields!(Service: written_s, run, engine, cameras, broker);
    fields!(UpdateReport: step, stage, percent, version, reason);
    variants!(UpdateRequest: Install(source), Rollback);
    variants!(UpdateStage: Installing, Refused, Failed, Installed, Trial, Committed, RollingBack, RolledBack);
};

const _: fn() = || {
    use linewatch_cuda::{Ceilings, CudaEngine, CudaError, Device, Gpu, Layer, Options, Stage};
    fields!(Ceilings: bytes_per_s, flops_per_s);
    functions!(Ceilings: measure, floor);
    functions!(CudaEngine: open, device, half_refused, gpu_bytes, time_stage, time_layers);
    variants! {
        CudaError: NoGpu(0), NoCompiler(0), Unsupported(what node), Compile(entry log), Driver(0), Probe(0), Frame(0)
    }
    fields!(Device: name, architecture, sms, shared_per_sm, driver);
    functions!(Gpu: open, device);
    fields!(Layer: name, kernel, time, flops, bytes);
    fields!(Options: thresholds, max_batch, cache_dir, tune);
    variants!(Stage: Preprocess, Network, Decode);
};

const _: fn() = || {
    use linewatch_governor::{
        Action, Change, Decision, Demand, Evidence, Fault, Faults, Governor, Limits, Readings, Recovery, TICK,
        essential_fps, share,
    };
    fields!(Action: step, fault);
    fields!(Change: state, cause);
    fields!(Decision: caps, load_budget_fps, change);
    fields!(Demand: wanted_fps, floor_fps, priority);
    fields!(Evidence: inference, csi_streaming, csi_stalled, csi_present);
    variants!(Fault: Inference, Csi(0));
    functions!(Governor: new, set_limits, set_gpu_steps, status, budget_problem, step);
    fields!(Limits: budget_w, max_temp_c);
    fields! {
        Readings: temperature_c, power_w, gpu_load, gpu_hz, cpu_load, overcurrent_events, has_zones, has_silent_rail
    }
    functions!(Recovery: new, degraded);
};

const _: fn() = || {
    use linewatch_governor::simulation::{
        Constants, Hardware, Outcome, Plant, Point, Policy, Scenario, Setting, Trial, Weather,
    };
    functions!(Constants: NOMINAL, CORNERS, corner);
    fields!(Hardware: envelope, power_step_w, lowest_mode_gpu_hz);
    fields!(Outcome: frames, top_camera_share, throttled_s, peak_c, worst_budget_share, changes);
    functions!(Plant: new, settle, temperature_c, power_w, throttled, advance, sense);
    fields!(Point: time_s, ambient_c, temperature_c, power_w, budget_w, fps, top_camera_fps);
    variants!(Policy: Governor, Fixed(clocks fps));
    functions!(Policy: UNGOVERNED);
    variants!(Scenario: AmbientRamp, FanFailure, LoadStep, BudgetCut);
    functions!(Scenario: ALL, name);
    fields!(Setting: gpu, cpu, memory);
    functions!(Setting: FULL);
    fields!(Trial: hardware, constants, scenario);
    functions!(Trial: lowest_mode, best_fixed);
    fields!(Weather: ambient_c, fan_works);
};

const _: fn() = || {
    use linewatch_link::{Commands, Fault, Link, check_credentials, probe};
    fields!(Fault: kind);
    functions! {
        Link: start, publish_health, publish_counts, publish_detections, count_missed_frames, publish_snapshot,
        publish_support_bundle, publish_reply, health, changed, stop
    }
};

const _: fn() = || {
    use linewatch_link::commands::{
        Evidence, Journal, MAX_COMMAND_BYTES, ModelKey, Trial, Verdict, judge, parse, reply, vet_config,
    };
    fields!(Evidence: model_ready, connected, cameras);
    functions!(Journal: from_bytes, to_bytes, begin, finish, unfinished);
    functions!(ModelKey: read, verify);
    functions!(Trial: new, observe);
    variants!(Verdict: Run(0), Answer(0), Ignore);
};

const _: fn() = || {
    use linewatch_link::fleet::{Fleet, NodeState};
    functions!(Fleet: connect, nodes, send, leave);
    fields!(NodeState: online, health);
};

const _: fn() = || {
    use linewatch_model::{Attribute, LoadError, Model, OnnxWriter};
    variants!(Attribute: Int(0), Ints(0), Float(0), Text(0));
    variants! {
        LoadError: Unreadable(0), NotOnnx(0), NotDetector(0), TooLarge(0), Node(node operator problem), Companion(path
        problem), Setting(0)
    }
    fields!(Model: graph, contract, digest, family, opset, tail_removed);
    functions!(Model: load, from_bytes, onnx);
    functions!(OnnxWriter: new, describe, constant, ints, node, output, finish);
};

const _: fn() = || {
    use linewatch_model::contract::{
        BoxForm, Contract, Field, Fit, GridLevel, Head, Input, MAX_CANDIDATES, Placement, ScoreActivation, Scores,
    };
    variants!(BoxForm: Corners, CentreSize, Grid(0), Whole);
    fields!(Contract: input, head, labels);
    fields!(Field: output, offset, row_stride, item_stride);
    variants!(Fit: Centre, TopLeft, Stretch);
    fields!(GridLevel: stride, columns, lines);
    fields!(Head: rows, boxes, box_form, box_scale, scores, needs_nms);
    fields!(Input: width, height, bgr, scale, offset, fit, padding);
    functions!(Input: place);
    fields!(Placement: left, top, width, height, frame_size);
    functions!(Placement: to_frame);
    variants!(ScoreActivation: None, Sigmoid, Softmax, SoftmaxWithBackground);
    variants!(Scores: PerClass(classes objectness activation every_class), Chosen(score class));
};

const _: fn() = || {
    use linewatch_model::cpu::{CpuEngine, preprocess};
    functions!(CpuEngine: new, around, outputs);
};

const _: fn() = || {
    use linewatch_model::decode::{Candidate, Decoded, decode};
    fields!(Candidate: class, score, bounds);
    functions!(Candidate: to_detection);
    fields!(Decoded: candidates, non_finite);
};

const _: fn() = || {
    use linewatch_model::detr::to_onnx;
};

const _: fn() = || {
    use linewatch_model::graph::{
        AxisMap, BinaryOp, DataType, EvaluateError, Graph, GraphBuilder, Node, Op, PoolKind, ReduceKind, Tensor,
        TensorData, UnaryOp, Value, ValueId, Window,
    };
    fields!(AxisMap: scale, offset);
    variants!(BinaryOp: Add, Sub, Mul, Div, Mod, Pow, Min, Max, Equal, Less, LessOrEqual);
    variants!(DataType: Float, Int);
    variants!(EvaluateError: InputShape(0), Index(0 1), Foreign(0), Order(0));
    fields!(Graph: values, nodes, input, outputs);
    functions!(Graph: evaluate, flops, producer);
    functions!(GraphBuilder: new, input, constant, node, node_pair, finish);
    fields!(Node: name, op, inputs, outputs);
    variants! {
        Op: Conv(window groups), Pool(kind window), Resize(linear source), Unary(0), Binary(0), Where, Cast, Reshape,
        Transpose(order), Slice(starts steps), Concat(axis), Repeat, Pad(before value), Softmax(axis), Reduce(kind
        axes), MatMul, Gather(axis), GatherElements(axis), TopK(axis), GridSample(align_corners), Foreign(op_type)
    }
    variants!(PoolKind: Max, Mean, MeanWithPadding);
    variants!(ReduceKind: Sum, Mean, Max, Min, ArgMax);
    fields!(Tensor: shape, data);
    functions!(Tensor: to_floats, to_ints, data_type);
    variants!(TensorData: Float(0), Int(0));
    variants! {
        UnaryOp: Abs, Ceil, Clip(min max), Cos, Erf, Exp, Floor, HardSigmoid(alpha beta), LeakyRelu(alpha), Log, Neg,
        Relu, Round, Sigmoid, Sign, Sin, Softplus, Sqrt, Tanh
    }
    fields!(Value: name, shape, data_type, constant);
    functions!(Value: elements);
    fields!(ValueId: 0);
    fields!(Window: size, stride, dilation, pad);
};

const _: fn() = || {
    use linewatch_model::probe::{Disagreement, Picture, agreement, compare, compare_quantised};
    variants!(Disagreement: Shape, NonFinite(0), Values(share median_error));
    functions!(Picture: new, frame);
};

const _: fn() = || {
    use linewatch_platform::{
        ClockCaps, GpuClocks, Profile, SIMULATED_MARKER, SavedCap, Sensors, Tree, csi_sensors, reset_reason,
        set_gpu_power_limit,
    };
    functions!(ClockCaps: discover, yield_to_mode, gpu_steps_hz, saved, apply);
    fields!(GpuClocks: lowest, top, step, lowest_mode);
    fields! {
        Profile: name, parts, alias, unconfirmed, idle_w, full_w, total_rails, power_step_w, throttle_c, max_temp_c,
        zones, gpu_node, gpu_mhz, memory_cap_node, memory_rate_node, memory_mhz
    }
    functions!(Profile: named, built_in, envelope);
    functions!(SavedCap: restore);
    functions!(Sensors: open, profile, latest, read, envelope);
    functions!(Tree: open, is_host, boot_id, run);
};

const _: fn() = || {
    use linewatch_platform::nvpmodel::{Modes, Plan, current_id};
    functions!(Modes: load, names, current_name, discrepancy, plan, select);
    fields!(Plan: name, in_force, needs_reboot);
};

const _: fn() = || {
    use linewatch_provision::{Args, Error, run};
    variants!(Error: Settings(0), File(0 1));
};

const _: fn() = || {
    use linewatch_scene::{MAX_TRACKS, Scene, candidate_score};
    functions!(Scene: new, configure, observe, sift, clear, occupants, tracks_refused);
};

const _: fn() = || {
    use linewatch_store::{OnCommit, OpenError, Store};
    variants!(OpenError: InUse(0), Unusable(folder cause));
    functions!(Store: open, record, flush, outbox, health);
};

const _: fn() = || {
    use linewatch_update::{Args, Error, run};
};

const _: fn() = || {
    use linewatch_web::{Answer, Appliance, Rule, RuleChange, SavedIn, Server, SetupError};
    variants!(Rule: Zone(0), Line(0));
    fields!(RuleChange: camera, replaces, rule);
    variants!(SavedIn: File, State);
    functions!(Server: new, listen, serve);
    fields!(SetupError: key);
};

// These have moved, or name a type that has, and are still called as they were.
#[allow(clippy::type_complexity, reason = "the signatures are what is checked")]
const _: fn() = || {
    use std::collections::BTreeSet;
    use std::path::Path;
    use std::time::Instant;

    use linewatch_core::camera::CameraHealth;
    use linewatch_core::config::Config;
    use linewatch_core::config::mqtt::MqttConfig;
    use linewatch_core::time::Timestamp;
    use linewatch_governor::Recovery;
    use linewatch_governor::simulation::{Plant, Setting, Weather};
    use linewatch_link::commands::{Evidence, Journal, Trial, Verdict, judge, vet_config};
    use linewatch_platform::nvpmodel::{Modes, Plan};

    let _: fn(&Recovery) -> Option<linewatch_governor::Fault> = Recovery::degraded;
    let _: fn(&mut Plant, Weather, Setting, f64) = Plant::settle;
    let _: fn(&mut Plant, f64, Weather, Setting, f64) -> f64 = Plant::advance;
    let _: fn(&MqttConfig) -> Result<(), linewatch_link::Fault> = linewatch_link::check_credentials;
    let _: fn(&Config, &[CameraHealth], &Config, Instant) -> Trial = Trial::new;
    let _: fn(&mut Trial, &Evidence<'_>, Instant) -> Option<Result<(), String>> = Trial::observe;
    let _: fn(&[u8], &BTreeSet<_>, &Journal, Timestamp) -> Verdict = judge;
    let _: fn(&str, &str, &Config, &Path) -> Result<(String, Config), String> = vet_config;
    let _: fn(&Modes, &str) -> Result<Plan, String> = Modes::plan;
    let _: fn(&Modes, &Plan, bool) -> Result<(), String> = Modes::select;
};
