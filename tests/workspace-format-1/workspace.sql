BEGIN TRANSACTION;
CREATE TABLE candidates (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    candidate TEXT NOT NULL  -- JSON
);
INSERT INTO "candidates" VALUES(1,1,'{"method": "blend", "precision": "fp32", "device": "cpu", "arithmetic": "native", "origin": {}, "weights": "", "weights_sha256": "", "soc": "", "details": {}, "error": "", "id": 1, "run": 1}');
INSERT INTO "candidates" VALUES(2,1,'{"method": "anvil-s", "precision": "fp32", "device": "cpu", "arithmetic": "native", "origin": {"weights": "auto"}, "weights": "starter", "weights_sha256": "34b4e9f6cfab142e2c46b4d32b96abbeaadf37808de63827a72c6043fa503101", "soc": "", "details": {"runtime": "AMD EPYC (avx2), onnxruntime 1.32.0, graphs v1", "padding": "reflect, right and bottom, to a multiple of 16"}, "error": "", "id": 2, "run": 1}');
INSERT INTO "candidates" VALUES(3,1,'{"method": "anvil-s", "precision": "int8", "device": "cpu", "arithmetic": "W8A8", "origin": {"weights": "auto"}, "weights": "starter", "weights_sha256": "34b4e9f6cfab142e2c46b4d32b96abbeaadf37808de63827a72c6043fa503101", "soc": "", "details": {"quantised operators": ["Add", "Concat", "Conv", "ConvTranspose", "Relu"], "runtime": "AMD EPYC (avx2), onnxruntime 1.32.0, graphs v1", "padding": "reflect, right and bottom, to a multiple of 16", "calibration": ["16 generated scenes for frames up to 480p"]}, "error": "", "id": 3, "run": 1}');
CREATE TABLE runs (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    created REAL NOT NULL,
    started REAL NOT NULL,  -- of the latest attempt
    state TEXT NOT NULL,
    cancel INTEGER NOT NULL DEFAULT 0,
    revision INTEGER NOT NULL DEFAULT 0,
    request TEXT NOT NULL,  -- JSON
    setup TEXT NOT NULL,  -- JSON
    progress TEXT NOT NULL,  -- JSON
    provenance TEXT NOT NULL  -- JSON object of strings
);
INSERT INTO "runs" VALUES(1,1.79889811939643549923e+09,1.79889811939643573762e+09,'done',0,8,'{"sources": ["synthetic/speed-sweep"], "methods": ["blend", "anvil-s"], "precisions": ["fp32", "int8"], "devices": ["auto"], "metrics": ["psnr", "ssim"], "weights": [], "calibrate": null, "limit": 2, "crop": [96, 64], "yuv_size": null, "imports": [], "offset": 0}','{"available": {"synthetic": 8}, "metrics": {"psnr": "psnr", "ssim": "ssim"}, "calibration": null, "notices": ["Starter weights stand in for official ones: huggingface.co is not asked, as ANVIL_EVAL_OFFLINE is set."], "problems": []}','{"done": 6, "total": 6, "rows_per_second": 14.988324365093456, "seconds_left": null, "activity": "", "notices": [], "problems": []}','{"protocol": "1", "processor": "AMD EPYC (avx2), 2 cores", "system": "Linux x86_64, Python 3.11.7", "anvil-eval": "0.1.0", "torch": "2.14.1", "onnxruntime": "1.32.0", "av": "18.1.1", "opencv-python-headless": "5.1.0.95", "numpy": "2.4.6", "lpips": "0.1.4"}');
CREATE TABLE scores (
    candidate INTEGER NOT NULL REFERENCES candidates ON DELETE CASCADE,
    triplet INTEGER NOT NULL REFERENCES triplets,
    key TEXT NOT NULL,
    error TEXT,
    time_ms REAL,
    prepare_ms REAL,
    clipped REAL,
    psnr REAL, ssim REAL,  -- always stored: it proves a remade frame
    PRIMARY KEY (candidate, triplet)
) WITHOUT ROWID;
INSERT INTO "scores" VALUES(1,1,'3fda898da779090951c84a5f9ced8f52',NULL,NULL,NULL,NULL,4.88992115116528509605e+01,9.9785664589915712419e-01);
INSERT INTO "scores" VALUES(1,2,'8eb306a9190fc25039e328807d0acd0c',NULL,NULL,NULL,NULL,1.48198610251636786472e+01,1.92381694630401639534e-01);
INSERT INTO "scores" VALUES(2,1,'dcbe23a01f337a1c5a633b374530fa33',NULL,5.36442300017370143905e+00,8.71880500108091,NULL,4.74482281216538197537e+01,9.97345955210823142955e-01);
INSERT INTO "scores" VALUES(2,2,'ac8e14ed51b9593cc0274696af399f84',NULL,4.17545300024357857182e+00,2.9773240003123646602e+00,NULL,1.57847032224869021632e+01,2.48623768420972196535e-01);
INSERT INTO "scores" VALUES(3,1,'a84a6e11defdda755295a854d94280fe',NULL,3.99114599986205575987e+00,8.71880500108091,0.0,4.72381476702638920545e+01,0.997194776791216);
INSERT INTO "scores" VALUES(3,2,'9aa1ceb44c5c6f4510b9cfafbe54701a',NULL,3.28452100075082853436e+00,2.9773240003123646602e+00,2.17013888888888876842e-04,1.57992302549669254578e+01,2.47009175029296174086e-01);
CREATE TABLE sequences (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    sequence TEXT NOT NULL  -- JSON, see sources/sequence.py
);
INSERT INTO "sequences" VALUES(1,1,'{"dataset": "synthetic", "name": "speed-sweep", "address": {"kind": "synthetic", "name": "speed-sweep"}, "width": 640, "height": 360, "available": 8, "first_frame": 1, "fps": 25, "scene": "Generated: a pan that doubles its speed from triplet to triplet, from 0.25 to 32 pixels per frame.", "notes": [], "benchmark": "synthetic"}');
CREATE TABLE triplets (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    sequence INTEGER NOT NULL REFERENCES sequences ON DELETE CASCADE,
    frame INTEGER NOT NULL,
    pixels TEXT NOT NULL,  -- hash of the three frames
    flags TEXT NOT NULL,  -- separated by spaces
    motion REAL NOT NULL,
    UNIQUE (sequence, frame)
);
INSERT INTO "triplets" VALUES(1,1,1,'a40950605dc0a29f172d8c06d24d7cc9','',4.87115790249388058708e-01);
INSERT INTO "triplets" VALUES(2,1,15,'1419f4c7519946020f91deaef94edf99','',7.46787856322356713434e+00);
CREATE INDEX sequences_by_run ON sequences (run);
CREATE INDEX triplets_by_pixels ON triplets (pixels);
CREATE INDEX scores_by_key ON scores (key);
CREATE INDEX scores_by_triplet ON scores (triplet);
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('runs',1);
INSERT INTO "sqlite_sequence" VALUES('sequences',1);
INSERT INTO "sqlite_sequence" VALUES('candidates',3);
INSERT INTO "sqlite_sequence" VALUES('triplets',2);
COMMIT;
