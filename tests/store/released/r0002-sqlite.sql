BEGIN TRANSACTION;
CREATE TABLE actions (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	incident_id INTEGER NOT NULL, 
	dry_run BOOLEAN NOT NULL, 
	at DATETIME NOT NULL, 
	action TEXT NOT NULL, 
	node TEXT NOT NULL, 
	node_uid TEXT NOT NULL, 
	pod TEXT, 
	pod_uid TEXT, 
	pod_created DATETIME, 
	workload TEXT, 
	finding TEXT NOT NULL, 
	finding_id TEXT NOT NULL, 
	blocked_by TEXT, 
	blocked_reason TEXT, 
	evidence TEXT NOT NULL, 
	outcome TEXT, 
	detail TEXT, 
	finished_at DATETIME, 
	CONSTRAINT actions_incident_id_fk FOREIGN KEY(incident_id) REFERENCES incidents (id) ON DELETE CASCADE
);
INSERT INTO "actions" VALUES(1,1,0,'2026-12-29 21:20:25.333675','cordon','gpu-1','f4921a20-4440-4903-be18-973a78941f81',NULL,NULL,NULL,NULL,'plugin-stale-inventory','bb3938d2bc15',NULL,NULL,'["the kubelet offers GPU-135a9a1d-0a55-555d-af7b-bdc2a1e5d1a5 as nvidia.com/gpu", "the driver has GPU-746d2d3c-451b-53db-a897-d9950ea3c581"]','done',NULL,'2026-12-29 21:20:25.394372');
INSERT INTO "actions" VALUES(2,4,0,'2026-12-29 21:20:25.333675','cordon','gpu-2','e23f8388-7771-4440-8487-7f425d8dc970',NULL,NULL,NULL,NULL,'gpu-fault','2b98b7665c6e',NULL,NULL,'["the exporter rates GPU-1e7ed5af-748a-54a1-8e6b-4d1d8c4d7289 failed", "recovery-action: the driver asks for a GPU reset, since 2026-12-29 21:20:21 UTC", "xid-154: the driver asks for a GPU reset, since 2026-12-29 21:20:21 UTC", "xid-48: double-bit ECC error, since 2026-12-29 21:20:21 UTC"]','done',NULL,'2026-12-29 21:20:25.375211');
INSERT INTO "actions" VALUES(3,1,0,'2026-12-29 21:20:25.396293','restart-plugin','gpu-1','f4921a20-4440-4903-be18-973a78941f81','kube-system/nvidia-device-plugin-daemonset-bnwr2','edb41be4-b4f9-459e-8671-b04cc5208f57','2026-12-29 21:20:10.000000',NULL,'plugin-stale-inventory','bb3938d2bc15',NULL,NULL,'["the kubelet offers GPU-135a9a1d-0a55-555d-af7b-bdc2a1e5d1a5 as nvidia.com/gpu", "the driver has GPU-746d2d3c-451b-53db-a897-d9950ea3c581"]','done',NULL,'2026-12-29 21:20:25.579814');
INSERT INTO "actions" VALUES(4,1,0,'2026-12-29 21:20:27.688430','uncordon','gpu-1','f4921a20-4440-4903-be18-973a78941f81',NULL,NULL,NULL,NULL,'plugin-stale-inventory','bb3938d2bc15',NULL,NULL,'["the finding is gone"]','done',NULL,'2026-12-29 21:20:27.727925');
INSERT INTO "actions" VALUES(5,2,0,'2026-12-29 21:20:27.733070','evict-pod','gpu-1','f4921a20-4440-4903-be18-973a78941f81','ml/trainer-5cccb68dc7-jp5qx','ce7b892c-5435-4d6d-a856-49299dfe1897','2026-12-29 21:20:12.000000','Deployment ml/trainer','pod-pinned-to-vanished-gpu','c3298f98c3b0',NULL,NULL,'["the kubelet ties the pod to GPU-135a9a1d-0a55-555d-af7b-bdc2a1e5d1a5", "the driver has GPU-746d2d3c-451b-53db-a897-d9950ea3c581", "container main cannot start, after 1 restart: nvidia-container-cli: device error: GPU-135a9a1d-0a55-555d-af7b-bdc2a1e5d1a5: unknown device: unknown"]','done',NULL,'2026-12-29 21:20:27.810833');
CREATE TABLE change_devices (
	change_id INTEGER NOT NULL, 
	device_key TEXT NOT NULL, 
	at DATETIME NOT NULL, 
	CONSTRAINT change_devices_pk PRIMARY KEY (change_id, device_key), 
	CONSTRAINT change_devices_change_id_fk FOREIGN KEY(change_id) REFERENCES changes (id) ON DELETE CASCADE
);
INSERT INTO "change_devices" VALUES(1,'gpu-135a9a1d-0a55-555d-af7b-bdc2a1e5d1a5','2026-12-29 21:20:15.000000');
INSERT INTO "change_devices" VALUES(2,'gpu-1e7ed5af-748a-54a1-8e6b-4d1d8c4d7289','2026-12-29 21:20:15.000000');
INSERT INTO "change_devices" VALUES(3,'gpu-746d2d3c-451b-53db-a897-d9950ea3c581','2026-12-29 21:20:21.000000');
INSERT INTO "change_devices" VALUES(3,'gpu-135a9a1d-0a55-555d-af7b-bdc2a1e5d1a5','2026-12-29 21:20:21.000000');
INSERT INTO "change_devices" VALUES(4,'gpu-00000001-3c55-4f0e-8a41-6b2f9c0d7e13','2026-12-29 23:20:33.000000');
INSERT INTO "change_devices" VALUES(5,'gpu-00000002-3c55-4f0e-8a41-6b2f9c0d7e13','2026-12-29 23:20:33.000000');
CREATE TABLE changes (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	machine_id INTEGER NOT NULL, 
	node TEXT NOT NULL, 
	kind TEXT NOT NULL, 
	at DATETIME NOT NULL, 
	slot TEXT NOT NULL, 
	gpu TEXT, 
	old TEXT NOT NULL, 
	new TEXT NOT NULL, 
	moved_from TEXT, 
	baseline BOOLEAN NOT NULL, 
	is_latest BOOLEAN NOT NULL, 
	CONSTRAINT changes_machine_id_fk FOREIGN KEY(machine_id) REFERENCES machines (id) ON DELETE CASCADE
);
INSERT INTO "changes" VALUES(1,1,'gpu-1','first-seen','2026-12-29 21:20:15.000000','0000:3b:00.0','GPU-135a9a1d-0a55-555d-af7b-bdc2a1e5d1a5','[]','["GPU-135a9a1d-0a55-555d-af7b-bdc2a1e5d1a5"]',NULL,1,0);
INSERT INTO "changes" VALUES(2,2,'gpu-2','first-seen','2026-12-29 21:20:15.000000','0000:3b:00.0','GPU-1e7ed5af-748a-54a1-8e6b-4d1d8c4d7289','[]','["GPU-1e7ed5af-748a-54a1-8e6b-4d1d8c4d7289"]',NULL,1,0);
INSERT INTO "changes" VALUES(3,1,'gpu-1','replaced','2026-12-29 21:20:21.000000','0000:3b:00.0','GPU-746d2d3c-451b-53db-a897-d9950ea3c581','["GPU-135a9a1d-0a55-555d-af7b-bdc2a1e5d1a5"]','["GPU-746d2d3c-451b-53db-a897-d9950ea3c581"]',NULL,0,1);
INSERT INTO "changes" VALUES(4,3,'fast-clock','first-seen','2026-12-29 23:20:33.000000','0000:01:00.0','GPU-00000001-3c55-4f0e-8a41-6b2f9c0d7e13','[]','["GPU-00000001-3c55-4f0e-8a41-6b2f9c0d7e13"]',NULL,1,0);
INSERT INTO "changes" VALUES(5,3,'fast-clock','first-seen','2026-12-29 23:20:33.000000','0000:02:00.0','GPU-00000002-3c55-4f0e-8a41-6b2f9c0d7e13','[]','["GPU-00000002-3c55-4f0e-8a41-6b2f9c0d7e13"]',NULL,1,0);
CREATE TABLE cluster (
	id INTEGER NOT NULL, 
	uid TEXT NOT NULL, 
	CONSTRAINT cluster_pk PRIMARY KEY (id)
);
INSERT INTO "cluster" VALUES(1,'ab7c8352-bbcb-41cf-b916-cb590ee7e7ef');
CREATE TABLE gpu_warden_schema (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT gpu_warden_schema_pkc PRIMARY KEY (version_num)
);
INSERT INTO "gpu_warden_schema" VALUES('0002');
CREATE TABLE incidents (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	dry_run BOOLEAN NOT NULL, 
	node TEXT, 
	finding_id TEXT NOT NULL, 
	code TEXT NOT NULL, 
	severity TEXT NOT NULL, 
	confidence TEXT NOT NULL, 
	pods TEXT NOT NULL, 
	devices TEXT NOT NULL, 
	summary TEXT NOT NULL, 
	evidence TEXT NOT NULL, 
	fix TEXT NOT NULL, 
	caused_by TEXT, 
	blocked_by TEXT, 
	blocked_reason TEXT, 
	opened_at DATETIME NOT NULL, 
	updated_at DATETIME NOT NULL, 
	closed_at DATETIME
);
INSERT INTO "incidents" VALUES(1,0,'gpu-1','bb3938d2bc15','plugin-stale-inventory','critical','confirmed','[]','[]','The node is cordoned until the kubelet offers the GPUs that the driver has.','["the kubelet offers nothing", "the driver has GPU-746d2d3c-451b-53db-a897-d9950ea3c581"]','Restart the device plugin, so that it lists the GPUs again: kubectl -n kube-system delete pod nvidia-device-plugin-daemonset-bxszt',NULL,NULL,NULL,'2026-12-29 21:20:25.333675','2026-12-29 21:20:27.688430','2026-12-29 21:20:27.688430');
INSERT INTO "incidents" VALUES(2,0,'gpu-1','c3298f98c3b0','pod-pinned-to-vanished-gpu','critical','confirmed','["ml/trainer-5cccb68dc7-jp5qx"]','["GPU-135a9a1d-0a55-555d-af7b-bdc2a1e5d1a5"]','Pod ml/trainer-5cccb68dc7-jp5qx is pinned to a GPU that is gone. No restart of it can succeed.','["the kubelet ties the pod to GPU-135a9a1d-0a55-555d-af7b-bdc2a1e5d1a5", "the driver has GPU-746d2d3c-451b-53db-a897-d9950ea3c581", "container main cannot start, after 1 restart: nvidia-container-cli: device error: GPU-135a9a1d-0a55-555d-af7b-bdc2a1e5d1a5: unknown device: unknown"]','First stop the kubelet offering that id, or the replacement gets it again. Then: kubectl -n ml delete pod trainer-5cccb68dc7-jp5qx','08bebafa710e',NULL,NULL,'2026-12-29 21:20:25.333675','2026-12-29 21:20:32.374936','2026-12-29 21:20:32.374936');
INSERT INTO "incidents" VALUES(3,0,'gpu-1','08bebafa710e','gpu-uuid-drift','info','confirmed','[]','["GPU-135a9a1d-0a55-555d-af7b-bdc2a1e5d1a5", "GPU-746d2d3c-451b-53db-a897-d9950ea3c581"]','Slot 0000:3b:00.0 holds another GPU than before.','["before: GPU-135a9a1d-0a55-555d-af7b-bdc2a1e5d1a5", "since 2026-12-29 21:20:21 UTC: GPU-746d2d3c-451b-53db-a897-d9950ea3c581"]','Nothing to do: no pod or plugin uses the old id.',NULL,NULL,NULL,'2026-12-29 21:20:25.333675','2026-12-29 21:20:32.374936',NULL);
INSERT INTO "incidents" VALUES(4,0,'gpu-2','2b98b7665c6e','gpu-fault','critical','confirmed','["ml/notebook"]','["GPU-1e7ed5af-748a-54a1-8e6b-4d1d8c4d7289"]','The GPU in slot 0000:3b:00.0 is unusable, and needs a reset.','["the exporter rates GPU-1e7ed5af-748a-54a1-8e6b-4d1d8c4d7289 failed", "recovery-action: the driver asks for a GPU reset, since 2026-12-29 21:20:21 UTC", "xid-154: the driver asks for a GPU reset, since 2026-12-29 21:20:21 UTC", "xid-48: double-bit ECC error, since 2026-12-29 21:20:21 UTC"]','Once nothing uses the GPU, reset it (nvidia-smi -r -i 0000:3b:00.0) or reboot the node. If the fault outlives a reset: `gpu-exporter clear 0000:3b:00.0` in the node''s exporter pod. Do not restart the device plugin: it would offer the card again.',NULL,'bare-pod','no controller would recreate it; it opts in with gpuwarden.io/evict: "true"','2026-12-29 21:20:25.333675','2026-12-29 21:20:25.333675',NULL);
CREATE TABLE machines (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	node TEXT NOT NULL, 
	node_uid TEXT NOT NULL, 
	system_uuid TEXT NOT NULL, 
	known_vendors TEXT NOT NULL, 
	opened_at DATETIME NOT NULL, 
	changed_at DATETIME NOT NULL, 
	closed_at DATETIME
);
INSERT INTO "machines" VALUES(1,'gpu-1','f4921a20-4440-4903-be18-973a78941f81','13af04ca-2b06-47e5-995c-866742594a66','["amd", "intel", "nvidia"]','2026-12-29 21:20:15.000000','2026-12-29 21:20:21.000000',NULL);
INSERT INTO "machines" VALUES(2,'gpu-2','e23f8388-7771-4440-8487-7f425d8dc970','94d5c6f7-de4a-4d15-841f-65c3b0ed3718','["amd", "intel", "nvidia"]','2026-12-29 21:20:15.000000','2026-12-29 21:20:15.000000',NULL);
INSERT INTO "machines" VALUES(3,'fast-clock','uid-fast-clock-1','sys-1','["amd", "intel", "nvidia"]','2026-12-29 23:20:33.000000','2026-12-29 23:20:33.000000',NULL);
CREATE TABLE outbox (
	"key" TEXT NOT NULL, 
	dry_run BOOLEAN NOT NULL, 
	message TEXT NOT NULL, 
	CONSTRAINT outbox_pk PRIMARY KEY ("key")
);
INSERT INTO "outbox" VALUES('c88853e74782',0,'{"type":"Incident","key":"c88853e74782","opened_at":1798579225.480744,"changed_at":1798579225.480744,"ended_at":null,"status":"Needs a person","revision":6,"told":{"posted_at":1798579228.053605,"revision":6,"status":"Needs a person","news":["gpu-fault/c88853e74782.0","critical gpu-fault/c88853e74782.0"],"lines":1,"edited_at":1798579228.053605,"alarmed_at":1798579228.053605,"channel":"C0GPUS","ts":"1700000000.000002","target":"#gpus"},"node":"gpu-2","node_uid":"e23f8388-7771-4440-8487-7f425d8dc970","since":"2026-12-29T21:20:25.303503Z","problems":{"2b98b7665c6e":{"finding":{"id":"2b98b7665c6e","code":"gpu-fault","severity":"critical","confidence":"confirmed","node":"gpu-2","pods":["ml/notebook"],"devices":["GPU-1e7ed5af-748a-54a1-8e6b-4d1d8c4d7289"],"summary":"The GPU in slot 0000:3b:00.0 is unusable, and needs a reset.","evidence":["the exporter rates GPU-1e7ed5af-748a-54a1-8e6b-4d1d8c4d7289 failed","recovery-action: the driver asks for a GPU reset, since 2026-12-29 21:20:21 UTC","xid-154: the driver asks for a GPU reset, since 2026-12-29 21:20:21 UTC","xid-48: double-bit ECC error, since 2026-12-29 21:20:21 UTC"],"fix":"Once nothing uses the GPU, reset it (nvidia-smi -r -i 0000:3b:00.0) or reboot the node. If the fault outlives a reset: `gpu-exporter clear 0000:3b:00.0` in the node''s exporter pod. Do not restart the device plugin: it would offer the card again.","caused_by":null,"vendor":null,"pod_count":null,"group":null},"state":"needs-person","in_hand_at":1798579225.480744}},"needy":["2b98b7665c6e"],"plan":[{"action":"evict-pod","node":"gpu-2","node_uid":"e23f8388-7771-4440-8487-7f425d8dc970","pod":"ml/notebook","pod_uid":"f82a21f9-3611-4779-ac45-77c1b41a147c","pod_created":"2026-12-29T21:20:12Z","workload":"Pod ml/notebook","finding":"gpu-fault","finding_id":"2b98b7665c6e","blocked_by":"bare-pod","blocked_reason":"no controller would recreate it; it opts in with gpuwarden.io/evict: \"true\""}],"log":["21:20:25 cordoned the node"],"lines":1,"done":{"cordon":1},"last_attempt":2,"quiet_at":null,"reopenings":0,"flapping":false,"digest":null}');
INSERT INTO "outbox" VALUES('a8017f4ec867',0,'{"type":"Incident","key":"a8017f4ec867","opened_at":1798579225.480744,"changed_at":1798579232.3860524,"ended_at":1798579232.3860524,"status":"Repaired","revision":12,"told":{"posted_at":1798579228.0468516,"revision":12,"status":"Repaired","news":["ended/0"],"lines":4,"edited_at":1798579232.4135342,"alarmed_at":1798579228.0468516,"channel":"C0GPUS","ts":"1700000000.000001","target":"#gpus"},"node":"gpu-1","node_uid":"f4921a20-4440-4903-be18-973a78941f81","since":"2026-12-29T21:20:25.303503Z","problems":{"bb3938d2bc15":{"finding":{"id":"bb3938d2bc15","code":"plugin-stale-inventory","severity":"critical","confidence":"confirmed","node":"gpu-1","pods":[],"devices":["GPU-135a9a1d-0a55-555d-af7b-bdc2a1e5d1a5"],"summary":"The kubelet offers 1 device that the node no longer has.","evidence":["the kubelet offers GPU-135a9a1d-0a55-555d-af7b-bdc2a1e5d1a5 as nvidia.com/gpu","the driver has GPU-746d2d3c-451b-53db-a897-d9950ea3c581"],"fix":"Restart the device plugin, so that it lists the GPUs again: kubectl -n kube-system delete pod nvidia-device-plugin-daemonset-bnwr2","caused_by":"08bebafa710e","vendor":null,"pod_count":null,"group":null},"state":"gone","in_hand_at":0.0},"c3298f98c3b0":{"finding":{"id":"c3298f98c3b0","code":"pod-pinned-to-vanished-gpu","severity":"critical","confidence":"confirmed","node":"gpu-1","pods":["ml/trainer-5cccb68dc7-jp5qx"],"devices":["GPU-135a9a1d-0a55-555d-af7b-bdc2a1e5d1a5"],"summary":"Pod ml/trainer-5cccb68dc7-jp5qx is pinned to a GPU that is gone. No restart of it can succeed.","evidence":["the kubelet ties the pod to GPU-135a9a1d-0a55-555d-af7b-bdc2a1e5d1a5","the driver has GPU-746d2d3c-451b-53db-a897-d9950ea3c581","container main cannot start, after 1 restart: nvidia-container-cli: device error: GPU-135a9a1d-0a55-555d-af7b-bdc2a1e5d1a5: unknown device: unknown"],"fix":"First stop the kubelet offering that id, or the replacement gets it again. Then: kubectl -n ml delete pod trainer-5cccb68dc7-jp5qx","caused_by":"08bebafa710e","vendor":null,"pod_count":null,"group":null},"state":"gone","in_hand_at":0.0},"08bebafa710e":{"finding":{"id":"08bebafa710e","code":"gpu-uuid-drift","severity":"warning","confidence":"confirmed","node":"gpu-1","pods":[],"devices":["GPU-135a9a1d-0a55-555d-af7b-bdc2a1e5d1a5","GPU-746d2d3c-451b-53db-a897-d9950ea3c581"],"summary":"Slot 0000:3b:00.0 holds another GPU than before.","evidence":["before: GPU-135a9a1d-0a55-555d-af7b-bdc2a1e5d1a5","since 2026-12-29 21:20:21 UTC: GPU-746d2d3c-451b-53db-a897-d9950ea3c581"],"fix":"The old id is still in use: repair the findings that this one causes.","caused_by":null,"vendor":null,"pod_count":null,"group":null},"state":"harmless","in_hand_at":0.0}},"needy":[],"plan":[],"log":["21:20:25 cordoned the node","21:20:25 restarted the device plugin kube-system/nvidia-device-plugin-daemonset-bnwr2","21:20:27 uncordoned the node","21:20:27 evicted ml/trainer-5cccb68dc7-jp5qx"],"lines":4,"done":{"cordon":1,"restart-plugin":1,"uncordon":1,"evict-pod":1},"last_attempt":5,"quiet_at":1798579232.3860524,"reopenings":0,"flapping":false,"digest":null}');
CREATE TABLE placements (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	machine_id INTEGER NOT NULL, 
	state TEXT NOT NULL, 
	slot TEXT NOT NULL, 
	vendor TEXT NOT NULL, 
	uuid TEXT, 
	device_key TEXT, 
	is_partition BOOLEAN NOT NULL, 
	pci_id TEXT, 
	serial TEXT, 
	model TEXT, 
	driver_version TEXT, 
	since DATETIME NOT NULL, 
	until DATETIME, 
	CONSTRAINT placements_machine_id_fk FOREIGN KEY(machine_id) REFERENCES machines (id) ON DELETE CASCADE
);
INSERT INTO "placements" VALUES(1,1,'past','0000:3b:00.0','nvidia','GPU-135a9a1d-0a55-555d-af7b-bdc2a1e5d1a5','gpu-135a9a1d-0a55-555d-af7b-bdc2a1e5d1a5',0,'10de:20b2','1321296892851','NVIDIA A100-SXM4-80GB','550.54.15','2026-12-29 21:20:15.000000','2026-12-29 21:20:21.000000');
INSERT INTO "placements" VALUES(2,2,'present','0000:3b:00.0','nvidia','GPU-1e7ed5af-748a-54a1-8e6b-4d1d8c4d7289','gpu-1e7ed5af-748a-54a1-8e6b-4d1d8c4d7289',0,'10de:20b2','1329539255908','NVIDIA A100-SXM4-80GB','550.54.15','2026-12-29 21:20:15.000000',NULL);
INSERT INTO "placements" VALUES(3,1,'present','0000:3b:00.0','nvidia','GPU-746d2d3c-451b-53db-a897-d9950ea3c581','gpu-746d2d3c-451b-53db-a897-d9950ea3c581',0,'10de:20b2','1328134768232','NVIDIA A100-SXM4-80GB','550.54.15','2026-12-29 21:20:21.000000',NULL);
INSERT INTO "placements" VALUES(4,3,'present','0000:01:00.0','nvidia','GPU-00000001-3c55-4f0e-8a41-6b2f9c0d7e13','gpu-00000001-3c55-4f0e-8a41-6b2f9c0d7e13',0,'10de:20b0',NULL,'A100','550.54.15','2026-12-29 23:20:33.000000',NULL);
INSERT INTO "placements" VALUES(5,3,'present','0000:02:00.0','nvidia','GPU-00000002-3c55-4f0e-8a41-6b2f9c0d7e13','gpu-00000002-3c55-4f0e-8a41-6b2f9c0d7e13',0,'10de:20b0',NULL,'A100','550.54.15','2026-12-29 23:20:33.000000',NULL);
CREATE INDEX machines_by_node ON machines (node, id);
CREATE UNIQUE INDEX machines_open ON machines (node) WHERE closed_at IS NULL;
CREATE INDEX placements_by_device ON placements (device_key, id);
CREATE INDEX placements_by_end ON placements (until);
CREATE INDEX placements_by_machine ON placements (machine_id, state);
CREATE INDEX changes_by_machine ON changes (machine_id, is_latest);
CREATE INDEX changes_by_node ON changes (node, at, id);
CREATE INDEX changes_by_time ON changes (at, id);
CREATE INDEX change_devices_by_device ON change_devices (device_key, at, change_id);
CREATE INDEX incidents_by_closing ON incidents (closed_at, node);
CREATE INDEX incidents_by_finding ON incidents (finding_id, id);
CREATE INDEX incidents_by_node ON incidents (node, id);
CREATE INDEX actions_by_incident ON actions (incident_id, id);
CREATE INDEX actions_by_time ON actions (dry_run, at);
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('machines',3);
INSERT INTO "sqlite_sequence" VALUES('placements',5);
INSERT INTO "sqlite_sequence" VALUES('changes',5);
INSERT INTO "sqlite_sequence" VALUES('incidents',4);
INSERT INTO "sqlite_sequence" VALUES('actions',5);
COMMIT;
