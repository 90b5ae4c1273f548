SELECT pg_catalog.set_config('search_path', '', false);
CREATE TABLE public.actions (
    id bigint NOT NULL,
    incident_id bigint NOT NULL,
    dry_run boolean NOT NULL,
    at timestamp with time zone NOT NULL,
    action text NOT NULL,
    node text NOT NULL,
    node_uid text NOT NULL,
    pod text,
    pod_uid text,
    pod_created timestamp with time zone,
    workload text,
    finding text NOT NULL,
    finding_id text NOT NULL,
    blocked_by text,
    blocked_reason text,
    evidence text NOT NULL,
    outcome text,
    detail text,
    finished_at timestamp with time zone
);
CREATE SEQUENCE public.actions_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.actions_id_seq OWNED BY public.actions.id;
CREATE TABLE public.change_devices (
    change_id bigint NOT NULL,
    device_key text NOT NULL,
    at timestamp with time zone NOT NULL
);
CREATE TABLE public.changes (
    id bigint NOT NULL,
    machine_id bigint NOT NULL,
    node text NOT NULL,
    kind text NOT NULL,
    at timestamp with time zone NOT NULL,
    slot text NOT NULL,
    gpu text,
    old text NOT NULL,
    new text NOT NULL,
    moved_from text,
    baseline boolean NOT NULL,
    is_latest boolean NOT NULL
);
CREATE SEQUENCE public.changes_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.changes_id_seq OWNED BY public.changes.id;
CREATE TABLE public.cluster (
    id integer NOT NULL,
    uid text NOT NULL
);
CREATE TABLE public.gpu_warden_schema (
    version_num character varying(32) NOT NULL
);
CREATE TABLE public.incidents (
    id bigint NOT NULL,
    dry_run boolean NOT NULL,
    node text,
    finding_id text NOT NULL,
    code text NOT NULL,
    severity text NOT NULL,
    confidence text NOT NULL,
    pods text NOT NULL,
    devices text NOT NULL,
    summary text NOT NULL,
    evidence text NOT NULL,
    fix text NOT NULL,
    caused_by text,
    blocked_by text,
    blocked_reason text,
    opened_at timestamp with time zone NOT NULL,
    updated_at timestamp with time zone NOT NULL,
    closed_at timestamp with time zone
);
CREATE SEQUENCE public.incidents_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.incidents_id_seq OWNED BY public.incidents.id;
CREATE TABLE public.machines (
    id bigint NOT NULL,
    node text NOT NULL,
    node_uid text NOT NULL,
    system_uuid text NOT NULL,
    known_vendors text NOT NULL,
    opened_at timestamp with time zone NOT NULL,
    changed_at timestamp with time zone NOT NULL,
    closed_at timestamp with time zone
);
CREATE SEQUENCE public.machines_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.machines_id_seq OWNED BY public.machines.id;
CREATE TABLE public.outbox (
    key text NOT NULL,
    dry_run boolean NOT NULL,
    message text NOT NULL
);
CREATE TABLE public.placements (
    id bigint NOT NULL,
    machine_id bigint NOT NULL,
    state text NOT NULL,
    slot text NOT NULL,
    vendor text NOT NULL,
    uuid text,
    device_key text,
    is_partition boolean NOT NULL,
    pci_id text,
    serial text,
    model text,
    driver_version text,
    since timestamp with time zone NOT NULL,
    until timestamp with time zone
);
CREATE SEQUENCE public.placements_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.placements_id_seq OWNED BY public.placements.id;
ALTER TABLE ONLY public.actions ALTER COLUMN id SET DEFAULT nextval('public.actions_id_seq'::regclass);
ALTER TABLE ONLY public.changes ALTER COLUMN id SET DEFAULT nextval('public.changes_id_seq'::regclass);
ALTER TABLE ONLY public.incidents ALTER COLUMN id SET DEFAULT nextval('public.incidents_id_seq'::regclass);
ALTER TABLE ONLY public.machines ALTER COLUMN id SET DEFAULT nextval('public.machines_id_seq'::regclass);
ALTER TABLE ONLY public.placements ALTER COLUMN id SET DEFAULT nextval('public.placements_id_seq'::regclass);
INSERT INTO public.actions VALUES (2, 4, false, '2026-12-30 03:05:48.533561+05:45', 'cordon', 'gpu-2', 'b79678e6-8ba2-477b-b9fb-07afbd647211', NULL, NULL, NULL, NULL, 'gpu-fault', '35116ec8c1ab', NULL, NULL, '["the exporter rates GPU-1e7ed5af-748a-54a1-8e6b-4d1d8c4d7289 failed", "recovery-action: the driver asks for a GPU reset, since 2026-12-29 21:20:44 UTC", "xid-154: the driver asks for a GPU reset, since 2026-12-29 21:20:44 UTC", "xid-48: double-bit ECC error, since 2026-12-29 21:20:44 UTC"]', 'done', NULL, '2026-12-30 03:05:48.593306+05:45');
INSERT INTO public.actions VALUES (1, 1, false, '2026-12-30 03:05:48.533561+05:45', 'cordon', 'gpu-1', 'ebe40201-a9d6-4fe0-ac78-65ba9716062a', NULL, NULL, NULL, NULL, 'plugin-stale-inventory', '20aefd247bf6', NULL, NULL, '["the kubelet offers GPU-135a9a1d-0a55-555d-af7b-bdc2a1e5d1a5 as nvidia.com/gpu", "the driver has GPU-746d2d3c-451b-53db-a897-d9950ea3c581"]', 'done', NULL, '2026-12-30 03:05:48.622634+05:45');
INSERT INTO public.actions VALUES (3, 1, false, '2026-12-30 03:05:48.635884+05:45', 'restart-plugin', 'gpu-1', 'ebe40201-a9d6-4fe0-ac78-65ba9716062a', 'kube-system/nvidia-device-plugin-daemonset-rh42q', 'f39f91f6-bd74-48b1-adc9-fb82eee37069', '2026-12-30 03:05:34+05:45', NULL, 'plugin-stale-inventory', '20aefd247bf6', NULL, NULL, '["the kubelet offers GPU-135a9a1d-0a55-555d-af7b-bdc2a1e5d1a5 as nvidia.com/gpu", "the driver has GPU-746d2d3c-451b-53db-a897-d9950ea3c581"]', 'done', NULL, '2026-12-30 03:05:48.765412+05:45');
INSERT INTO public.actions VALUES (4, 1, false, '2026-12-30 03:05:50.727353+05:45', 'uncordon', 'gpu-1', 'ebe40201-a9d6-4fe0-ac78-65ba9716062a', NULL, NULL, NULL, NULL, 'plugin-stale-inventory', '20aefd247bf6', NULL, NULL, '["the finding is gone"]', 'done', NULL, '2026-12-30 03:05:51.066438+05:45');
INSERT INTO public.actions VALUES (5, 2, false, '2026-12-30 03:05:51.072736+05:45', 'evict-pod', 'gpu-1', 'ebe40201-a9d6-4fe0-ac78-65ba9716062a', 'ml/trainer-5cccb68dc7-kl5dg', 'e880bff2-8a3b-4b9f-897d-4be5454ca0a3', '2026-12-30 03:05:35+05:45', 'Deployment ml/trainer', 'pod-pinned-to-vanished-gpu', '0ab31853c376', NULL, NULL, '["the kubelet ties the pod to GPU-135a9a1d-0a55-555d-af7b-bdc2a1e5d1a5", "the driver has GPU-746d2d3c-451b-53db-a897-d9950ea3c581", "container main cannot start, after 1 restart: nvidia-container-cli: device error: GPU-135a9a1d-0a55-555d-af7b-bdc2a1e5d1a5: unknown device: unknown"]', 'done', NULL, '2026-12-30 03:05:51.14068+05:45');
INSERT INTO public.change_devices VALUES (1, 'gpu-135a9a1d-0a55-555d-af7b-bdc2a1e5d1a5', '2026-12-30 03:05:37+05:45');
INSERT INTO public.change_devices VALUES (2, 'gpu-1e7ed5af-748a-54a1-8e6b-4d1d8c4d7289', '2026-12-30 03:05:38+05:45');
INSERT INTO public.change_devices VALUES (3, 'gpu-135a9a1d-0a55-555d-af7b-bdc2a1e5d1a5', '2026-12-30 03:05:44+05:45');
INSERT INTO public.change_devices VALUES (3, 'gpu-746d2d3c-451b-53db-a897-d9950ea3c581', '2026-12-30 03:05:44+05:45');
INSERT INTO public.change_devices VALUES (4, 'gpu-00000001-3c55-4f0e-8a41-6b2f9c0d7e13', '2026-12-30 05:05:59+05:45');
INSERT INTO public.change_devices VALUES (5, 'gpu-00000002-3c55-4f0e-8a41-6b2f9c0d7e13', '2026-12-30 05:05:59+05:45');
INSERT INTO public.changes VALUES (1, 1, 'gpu-1', 'first-seen', '2026-12-30 03:05:37+05:45', '0000:3b:00.0', 'GPU-135a9a1d-0a55-555d-af7b-bdc2a1e5d1a5', '[]', '["GPU-135a9a1d-0a55-555d-af7b-bdc2a1e5d1a5"]', NULL, true, false);
INSERT INTO public.changes VALUES (2, 2, 'gpu-2', 'first-seen', '2026-12-30 03:05:38+05:45', '0000:3b:00.0', 'GPU-1e7ed5af-748a-54a1-8e6b-4d1d8c4d7289', '[]', '["GPU-1e7ed5af-748a-54a1-8e6b-4d1d8c4d7289"]', NULL, true, false);
INSERT INTO public.changes VALUES (3, 1, 'gpu-1', 'replaced', '2026-12-30 03:05:44+05:45', '0000:3b:00.0', 'GPU-746d2d3c-451b-53db-a897-d9950ea3c581', '["GPU-135a9a1d-0a55-555d-af7b-bdc2a1e5d1a5"]', '["GPU-746d2d3c-451b-53db-a897-d9950ea3c581"]', NULL, false, true);
INSERT INTO public.changes VALUES (4, 3, 'fast-clock', 'first-seen', '2026-12-30 05:05:59+05:45', '0000:01:00.0', 'GPU-00000001-3c55-4f0e-8a41-6b2f9c0d7e13', '[]', '["GPU-00000001-3c55-4f0e-8a41-6b2f9c0d7e13"]', NULL, true, false);
INSERT INTO public.changes VALUES (5, 3, 'fast-clock', 'first-seen', '2026-12-30 05:05:59+05:45', '0000:02:00.0', 'GPU-00000002-3c55-4f0e-8a41-6b2f9c0d7e13', '[]', '["GPU-00000002-3c55-4f0e-8a41-6b2f9c0d7e13"]', NULL, true, false);
INSERT INTO public.cluster VALUES (1, 'ab7c8352-bbcb-41cf-b916-cb590ee7e7ef');
INSERT INTO public.gpu_warden_schema VALUES ('0002');
INSERT INTO public.incidents VALUES (4, false, 'gpu-2', '35116ec8c1ab', 'gpu-fault', 'critical', 'confirmed', '["ml/notebook"]', '["GPU-1e7ed5af-748a-54a1-8e6b-4d1d8c4d7289"]', 'The GPU in slot 0000:3b:00.0 is unusable, and needs a reset.', '["the exporter rates GPU-1e7ed5af-748a-54a1-8e6b-4d1d8c4d7289 failed", "recovery-action: the driver asks for a GPU reset, since 2026-12-29 21:20:44 UTC", "xid-154: the driver asks for a GPU reset, since 2026-12-29 21:20:44 UTC", "xid-48: double-bit ECC error, since 2026-12-29 21:20:44 UTC"]', 'Once nothing uses the GPU, reset it (nvidia-smi -r -i 0000:3b:00.0) or reboot the node. If the fault outlives a reset: `gpu-exporter clear 0000:3b:00.0` in the node''s exporter pod. Do not restart the device plugin: it would offer the card again.', NULL, 'bare-pod', 'no controller would recreate it; it opts in with gpuwarden.io/evict: "true"', '2026-12-30 03:05:48.533561+05:45', '2026-12-30 03:05:48.533561+05:45', NULL);
INSERT INTO public.incidents VALUES (2, false, 'gpu-1', '0ab31853c376', 'pod-pinned-to-vanished-gpu', 'critical', 'confirmed', '["ml/trainer-5cccb68dc7-kl5dg"]', '["GPU-135a9a1d-0a55-555d-af7b-bdc2a1e5d1a5"]', 'Pod ml/trainer-5cccb68dc7-kl5dg is pinned to a GPU that is gone. No restart of it can succeed.', '["the kubelet ties the pod to GPU-135a9a1d-0a55-555d-af7b-bdc2a1e5d1a5", "the driver has GPU-746d2d3c-451b-53db-a897-d9950ea3c581", "container main cannot start, after 1 restart: nvidia-container-cli: device error: GPU-135a9a1d-0a55-555d-af7b-bdc2a1e5d1a5: unknown device: unknown"]', 'First stop the kubelet offering that id, or the replacement gets it again. Then: kubectl -n ml delete pod trainer-5cccb68dc7-kl5dg', '170691ddb2eb', NULL, NULL, '2026-12-30 03:05:48.533561+05:45', '2026-12-30 03:05:57.763404+05:45', '2026-12-30 03:05:57.763404+05:45');
INSERT INTO public.incidents VALUES (1, false, 'gpu-1', '20aefd247bf6', 'plugin-stale-inventory', 'critical', 'confirmed', '[]', '[]', 'The node is cordoned until the kubelet offers the GPUs that the driver has.', '["the kubelet offers nothing", "the driver has GPU-746d2d3c-451b-53db-a897-d9950ea3c581"]', 'Restart the device plugin, so that it lists the GPUs again: kubectl -n kube-system delete pod nvidia-device-plugin-daemonset-4dflm', NULL, NULL, NULL, '2026-12-30 03:05:48.533561+05:45', '2026-12-30 03:05:50.727353+05:45', '2026-12-30 03:05:50.727353+05:45');
INSERT INTO public.incidents VALUES (3, false, 'gpu-1', '170691ddb2eb', 'gpu-uuid-drift', 'info', 'confirmed', '[]', '["GPU-135a9a1d-0a55-555d-af7b-bdc2a1e5d1a5", "GPU-746d2d3c-451b-53db-a897-d9950ea3c581"]', 'Slot 0000:3b:00.0 holds another GPU than before.', '["before: GPU-135a9a1d-0a55-555d-af7b-bdc2a1e5d1a5", "since 2026-12-29 21:20:44 UTC: GPU-746d2d3c-451b-53db-a897-d9950ea3c581"]', 'Nothing to do: no pod or plugin uses the old id.', NULL, NULL, NULL, '2026-12-30 03:05:48.533561+05:45', '2026-12-30 03:05:57.763404+05:45', NULL);
INSERT INTO public.machines VALUES (2, 'gpu-2', 'b79678e6-8ba2-477b-b9fb-07afbd647211', 'a8ea691a-bba3-4486-9267-2da3e21fd737', '["amd", "intel", "nvidia"]', '2026-12-30 03:05:38+05:45', '2026-12-30 03:05:38+05:45', NULL);
INSERT INTO public.machines VALUES (1, 'gpu-1', 'ebe40201-a9d6-4fe0-ac78-65ba9716062a', '851a5834-7c5a-45a5-b7fb-3e87ab35b729', '["amd", "intel", "nvidia"]', '2026-12-30 03:05:37+05:45', '2026-12-30 03:05:44+05:45', NULL);
INSERT INTO public.machines VALUES (3, 'fast-clock', 'uid-fast-clock-1', 'sys-1', '["amd", "intel", "nvidia"]', '2026-12-30 05:05:59+05:45', '2026-12-30 05:05:59+05:45', NULL);
INSERT INTO public.outbox VALUES ('6ffbdd91c1ab', false, '{"type":"Incident","key":"6ffbdd91c1ab","opened_at":1798579248.6766853,"changed_at":1798579257.826953,"ended_at":1798579257.826953,"status":"Repaired","revision":12,"told":{"posted_at":1798579251.3606718,"revision":12,"status":"Repaired","news":["ended/0"],"lines":4,"edited_at":1798579257.8828218,"alarmed_at":1798579251.3606718,"channel":"C0GPUS","ts":"1700000000.000001","target":"#gpus"},"node":"gpu-1","node_uid":"ebe40201-a9d6-4fe0-ac78-65ba9716062a","since":"2026-12-29T21:20:48.485215Z","problems":{"20aefd247bf6":{"finding":{"id":"20aefd247bf6","code":"plugin-stale-inventory","severity":"critical","confidence":"confirmed","node":"gpu-1","pods":[],"devices":["GPU-135a9a1d-0a55-555d-af7b-bdc2a1e5d1a5"],"summary":"The kubelet offers 1 device that the node no longer has.","evidence":["the kubelet offers GPU-135a9a1d-0a55-555d-af7b-bdc2a1e5d1a5 as nvidia.com/gpu","the driver has GPU-746d2d3c-451b-53db-a897-d9950ea3c581"],"fix":"Restart the device plugin, so that it lists the GPUs again: kubectl -n kube-system delete pod nvidia-device-plugin-daemonset-rh42q","caused_by":"170691ddb2eb","vendor":null,"pod_count":null,"group":null},"state":"gone","in_hand_at":0.0},"0ab31853c376":{"finding":{"id":"0ab31853c376","code":"pod-pinned-to-vanished-gpu","severity":"critical","confidence":"confirmed","node":"gpu-1","pods":["ml/trainer-5cccb68dc7-kl5dg"],"devices":["GPU-135a9a1d-0a55-555d-af7b-bdc2a1e5d1a5"],"summary":"Pod ml/trainer-5cccb68dc7-kl5dg is pinned to a GPU that is gone. No restart of it can succeed.","evidence":["the kubelet ties the pod to GPU-135a9a1d-0a55-555d-af7b-bdc2a1e5d1a5","the driver has GPU-746d2d3c-451b-53db-a897-d9950ea3c581","container main cannot start, after 1 restart: nvidia-container-cli: device error: GPU-135a9a1d-0a55-555d-af7b-bdc2a1e5d1a5: unknown device: unknown"],"fix":"First stop the kubelet offering that id, or the replacement gets it again. Then: kubectl -n ml delete pod trainer-5cccb68dc7-kl5dg","caused_by":"170691ddb2eb","vendor":null,"pod_count":null,"group":null},"state":"gone","in_hand_at":0.0},"170691ddb2eb":{"finding":{"id":"170691ddb2eb","code":"gpu-uuid-drift","severity":"warning","confidence":"confirmed","node":"gpu-1","pods":[],"devices":["GPU-135a9a1d-0a55-555d-af7b-bdc2a1e5d1a5","GPU-746d2d3c-451b-53db-a897-d9950ea3c581"],"summary":"Slot 0000:3b:00.0 holds another GPU than before.","evidence":["before: GPU-135a9a1d-0a55-555d-af7b-bdc2a1e5d1a5","since 2026-12-29 21:20:44 UTC: GPU-746d2d3c-451b-53db-a897-d9950ea3c581"],"fix":"The old id is still in use: repair the findings that this one causes.","caused_by":null,"vendor":null,"pod_count":null,"group":null},"state":"harmless","in_hand_at":0.0}},"needy":[],"plan":[],"log":["21:20:48 cordoned the node","21:20:48 restarted the device plugin kube-system/nvidia-device-plugin-daemonset-rh42q","21:20:50 uncordoned the node","21:20:51 evicted ml/trainer-5cccb68dc7-kl5dg"],"lines":4,"done":{"cordon":1,"restart-plugin":1,"uncordon":1,"evict-pod":1},"last_attempt":5,"quiet_at":1798579257.826953,"reopenings":0,"flapping":false,"digest":null}');
INSERT INTO public.outbox VALUES ('545ed38f2a4e', false, '{"type":"Incident","key":"545ed38f2a4e","opened_at":1798579248.6766853,"changed_at":1798579248.6766853,"ended_at":null,"status":"Needs a person","revision":8,"told":{"posted_at":1798579251.3770006,"revision":8,"status":"Needs a person","news":["gpu-fault/545ed38f2a4e.0","critical gpu-fault/545ed38f2a4e.0"],"lines":1,"edited_at":1798579257.932397,"alarmed_at":1798579251.3770006,"channel":"C0GPUS","ts":"1700000000.000002","target":"#gpus"},"node":"gpu-2","node_uid":"b79678e6-8ba2-477b-b9fb-07afbd647211","since":"2026-12-29T21:20:48.485215Z","problems":{"35116ec8c1ab":{"finding":{"id":"35116ec8c1ab","code":"gpu-fault","severity":"critical","confidence":"confirmed","node":"gpu-2","pods":["ml/notebook"],"devices":["GPU-1e7ed5af-748a-54a1-8e6b-4d1d8c4d7289"],"summary":"The GPU in slot 0000:3b:00.0 is unusable, and needs a reset.","evidence":["the exporter rates GPU-1e7ed5af-748a-54a1-8e6b-4d1d8c4d7289 failed","recovery-action: the driver asks for a GPU reset, since 2026-12-29 21:20:44 UTC","xid-154: the driver asks for a GPU reset, since 2026-12-29 21:20:44 UTC","xid-48: double-bit ECC error, since 2026-12-29 21:20:44 UTC"],"fix":"Once nothing uses the GPU, reset it (nvidia-smi -r -i 0000:3b:00.0) or reboot the node. If the fault outlives a reset: `gpu-exporter clear 0000:3b:00.0` in the node''s exporter pod. Do not restart the device plugin: it would offer the card again.","caused_by":null,"vendor":null,"pod_count":null,"group":null},"state":"needs-person","in_hand_at":1798579248.9715614}},"needy":["35116ec8c1ab"],"plan":[{"action":"evict-pod","node":"gpu-2","node_uid":"b79678e6-8ba2-477b-b9fb-07afbd647211","pod":"ml/notebook","pod_uid":"45533fc7-913e-44a8-b9e6-c7034cb84744","pod_created":"2026-12-29T21:20:35Z","workload":"Pod ml/notebook","finding":"gpu-fault","finding_id":"35116ec8c1ab","blocked_by":"bare-pod","blocked_reason":"no controller would recreate it; it opts in with gpuwarden.io/evict: \"true\""}],"log":["21:20:48 cordoned the node"],"lines":1,"done":{"cordon":1},"last_attempt":2,"quiet_at":null,"reopenings":0,"flapping":false,"digest":null}');
INSERT INTO public.placements VALUES (2, 2, 'present', '0000:3b:00.0', 'nvidia', 'GPU-1e7ed5af-748a-54a1-8e6b-4d1d8c4d7289', 'gpu-1e7ed5af-748a-54a1-8e6b-4d1d8c4d7289', false, '10de:20b2', '1329539255908', 'NVIDIA A100-SXM4-80GB', '550.54.15', '2026-12-30 03:05:38+05:45', NULL);
INSERT INTO public.placements VALUES (1, 1, 'past', '0000:3b:00.0', 'nvidia', 'GPU-135a9a1d-0a55-555d-af7b-bdc2a1e5d1a5', 'gpu-135a9a1d-0a55-555d-af7b-bdc2a1e5d1a5', false, '10de:20b2', '1321296892851', 'NVIDIA A100-SXM4-80GB', '550.54.15', '2026-12-30 03:05:37+05:45', '2026-12-30 03:05:44+05:45');
INSERT INTO public.placements VALUES (3, 1, 'present', '0000:3b:00.0', 'nvidia', 'GPU-746d2d3c-451b-53db-a897-d9950ea3c581', 'gpu-746d2d3c-451b-53db-a897-d9950ea3c581', false, '10de:20b2', '1328134768232', 'NVIDIA A100-SXM4-80GB', '550.54.15', '2026-12-30 03:05:44+05:45', NULL);
INSERT INTO public.placements VALUES (4, 3, 'present', '0000:01:00.0', 'nvidia', 'GPU-00000001-3c55-4f0e-8a41-6b2f9c0d7e13', 'gpu-00000001-3c55-4f0e-8a41-6b2f9c0d7e13', false, '10de:20b0', NULL, 'A100', '550.54.15', '2026-12-30 05:05:59+05:45', NULL);
INSERT INTO public.placements VALUES (5, 3, 'present', '0000:02:00.0', 'nvidia', 'GPU-00000002-3c55-4f0e-8a41-6b2f9c0d7e13', 'gpu-00000002-3c55-4f0e-8a41-6b2f9c0d7e13', false, '10de:20b0', NULL, 'A100', '550.54.15', '2026-12-30 05:05:59+05:45', NULL);
SELECT pg_catalog.setval('public.actions_id_seq', 5, true);
SELECT pg_catalog.setval('public.changes_id_seq', 5, true);
SELECT pg_catalog.setval('public.incidents_id_seq', 4, true);
SELECT pg_catalog.setval('public.machines_id_seq', 3, true);
SELECT pg_catalog.setval('public.placements_id_seq', 5, true);
ALTER TABLE ONLY public.actions
    ADD CONSTRAINT actions_pk PRIMARY KEY (id);
ALTER TABLE ONLY public.change_devices
    ADD CONSTRAINT change_devices_pk PRIMARY KEY (change_id, device_key);
ALTER TABLE ONLY public.changes
    ADD CONSTRAINT changes_pk PRIMARY KEY (id);
ALTER TABLE ONLY public.cluster
    ADD CONSTRAINT cluster_pk PRIMARY KEY (id);
ALTER TABLE ONLY public.gpu_warden_schema
    ADD CONSTRAINT gpu_warden_schema_pkc PRIMARY KEY (version_num);
ALTER TABLE ONLY public.incidents
    ADD CONSTRAINT incidents_pk PRIMARY KEY (id);
ALTER TABLE ONLY public.machines
    ADD CONSTRAINT machines_pk PRIMARY KEY (id);
ALTER TABLE ONLY public.outbox
    ADD CONSTRAINT outbox_pk PRIMARY KEY (key);
ALTER TABLE ONLY public.placements
    ADD CONSTRAINT placements_pk PRIMARY KEY (id);
CREATE INDEX actions_by_incident ON public.actions USING btree (incident_id, id);
CREATE INDEX actions_by_time ON public.actions USING btree (dry_run, at);
CREATE INDEX change_devices_by_device ON public.change_devices USING btree (device_key, at, change_id);
CREATE INDEX changes_by_machine ON public.changes USING btree (machine_id, is_latest);
CREATE INDEX changes_by_node ON public.changes USING btree (node, at, id);
CREATE INDEX changes_by_time ON public.changes USING btree (at, id);
CREATE INDEX incidents_by_closing ON public.incidents USING btree (closed_at, node);
CREATE INDEX incidents_by_finding ON public.incidents USING btree (finding_id, id);
CREATE INDEX incidents_by_node ON public.incidents USING btree (node, id);
CREATE INDEX machines_by_node ON public.machines USING btree (node, id);
CREATE UNIQUE INDEX machines_open ON public.machines USING btree (node) WHERE (closed_at IS NULL);
CREATE INDEX placements_by_device ON public.placements USING btree (device_key, id);
CREATE INDEX placements_by_end ON public.placements USING btree (until);
CREATE INDEX placements_by_machine ON public.placements USING btree (machine_id, state);
ALTER TABLE ONLY public.actions
    ADD CONSTRAINT actions_incident_id_fk FOREIGN KEY (incident_id) REFERENCES public.incidents(id) ON DELETE CASCADE;
ALTER TABLE ONLY public.change_devices
    ADD CONSTRAINT change_devices_change_id_fk FOREIGN KEY (change_id) REFERENCES public.changes(id) ON DELETE CASCADE;
ALTER TABLE ONLY public.changes
    ADD CONSTRAINT changes_machine_id_fk FOREIGN KEY (machine_id) REFERENCES public.machines(id) ON DELETE CASCADE;
ALTER TABLE ONLY public.placements
    ADD CONSTRAINT placements_machine_id_fk FOREIGN KEY (machine_id) REFERENCES public.machines(id) ON DELETE CASCADE;
