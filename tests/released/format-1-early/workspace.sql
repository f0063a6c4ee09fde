BEGIN TRANSACTION;
CREATE TABLE candidates (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    candidate TEXT NOT NULL  -- JSON
);
INSERT INTO "candidates" VALUES(1,1,'{"method": "blend", "precision": "fp32", "device": "cpu", "arithmetic": "native", "origin": {}, "weights": "", "weights_sha256": "", "soc": "", "details": {}, "error": "", "id": 1, "run": 1}');
INSERT INTO "candidates" VALUES(2,1,'{"method": "anvil-s", "precision": "fp32", "device": "cpu", "arithmetic": "native", "origin": {"weights": "auto"}, "weights": "starter", "weights_sha256": "34b4e9f6cfab142e2c46b4d32b96abbeaadf37808de63827a72c6043fa503101", "soc": "", "details": {"runtime": "AMD EPYC (avx2), onnxruntime 1.32.0, graphs v1", "padding": "reflect, right and bottom, to a multiple of 16"}, "error": "", "id": 2, "run": 1}');
INSERT INTO "candidates" VALUES(3,1,'{"method": "anvil-s", "precision": "int8", "device": "cpu", "arithmetic": "W8A8", "origin": {"weights": "auto"}, "weights": "starter", "weights_sha256": "34b4e9f6cfab142e2c46b4d32b96abbeaadf37808de63827a72c6043fa503101", "soc": "", "details": {"quantised operators": ["Add 17/17", "Concat 1/1", "Conv 32/32", "ConvTranspose 4/4", "Relu 31/31"], "runtime": "AMD EPYC (avx2), onnxruntime 1.32.0, graphs v1", "padding": "reflect, right and bottom, to a multiple of 16", "calibration": ["16 generated scenes for frames up to 480p"]}, "error": "", "id": 3, "run": 1}');
INSERT INTO "candidates" VALUES(4,2,'{"method": "mv-blend:none", "precision": "fp32", "device": "cpu", "arithmetic": "native", "origin": {}, "weights": "", "weights_sha256": "", "soc": "", "details": {}, "error": "", "id": 4, "run": 2}');
INSERT INTO "candidates" VALUES(5,2,'{"method": "mv-blend:hold", "precision": "fp32", "device": "cpu", "arithmetic": "native", "origin": {}, "weights": "", "weights_sha256": "", "soc": "", "details": {}, "error": "", "id": 5, "run": 2}');
INSERT INTO "candidates" VALUES(6,2,'{"method": "mv-blend:median", "precision": "fp32", "device": "cpu", "arithmetic": "native", "origin": {}, "weights": "", "weights_sha256": "", "soc": "", "details": {}, "error": "", "id": 6, "run": 2}');
INSERT INTO "candidates" VALUES(7,2,'{"method": "mv-blend", "precision": "fp32", "device": "cpu", "arithmetic": "native", "origin": {}, "weights": "", "weights_sha256": "", "soc": "", "details": {}, "error": "", "id": 7, "run": 2}');
INSERT INTO "candidates" VALUES(8,2,'{"method": "mv-blend:centre", "precision": "fp32", "device": "cpu", "arithmetic": "native", "origin": {}, "weights": "", "weights_sha256": "", "soc": "", "details": {}, "error": "", "id": 8, "run": 2}');
INSERT INTO "candidates" VALUES(9,2,'{"method": "mv-blend:refined", "precision": "fp32", "device": "cpu", "arithmetic": "native", "origin": {}, "weights": "", "weights_sha256": "", "soc": "", "details": {}, "error": "", "id": 9, "run": 2}');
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
INSERT INTO "runs" VALUES(1,1.79890201008002972599e+09,1.79890201008003020283e+09,'done',0,8,'{"sources": ["synthetic/speed-sweep"], "methods": ["blend", "anvil-s"], "precisions": ["fp32", "int8"], "devices": ["auto"], "metrics": ["psnr", "ssim"], "weights": [], "calibrate": null, "limit": 2, "crop": [96, 64], "yuv_size": null, "imports": [], "offset": 0}','{"available": {"synthetic": 8}, "metrics": {"psnr": "psnr", "ssim": "ssim"}, "calibration": null, "notices": ["Starter weights stand in for official ones: huggingface.co is not asked, as ANVIL_EVAL_OFFLINE is set."], "problems": [], "study": ""}','{"done": 6, "total": 6, "rows_per_second": 16.21973116349387, "seconds_left": null, "activity": "", "notices": [], "problems": []}','{"protocol": "1", "processor": "AMD EPYC (avx2), 2 cores", "system": "Linux x86_64, Python 3.11.7", "anvil-eval": "0.1.0", "torch": "2.14.1", "onnxruntime": "1.32.0", "av": "18.1.1", "opencv-python-headless": "5.1.0.95", "numpy": "2.4.6", "lpips": "0.1.4"}');
INSERT INTO "runs" VALUES(2,1.79890201332855558394e+09,1.79890201332855558394e+09,'done',0,8,'{"sources": ["synthetic/speed-sweep"], "methods": ["mv-blend:none", "mv-blend:hold", "mv-blend:median", "mv-blend", "mv-blend:centre", "mv-blend:refined"], "precisions": ["fp32"], "devices": ["cpu"], "metrics": ["psnr"], "weights": [], "calibrate": null, "limit": 1, "crop": [96, 64], "yuv_size": null, "imports": [], "offset": 0}','{"available": {"synthetic": 8}, "metrics": {"psnr": "psnr"}, "calibration": null, "notices": [], "problems": [], "study": "prealign"}','{"done": 6, "total": 6, "rows_per_second": 29.116745787501383, "seconds_left": null, "activity": "", "notices": [], "problems": []}','{"protocol": "1", "processor": "AMD EPYC (avx2), 2 cores", "system": "Linux x86_64, Python 3.11.7", "anvil-eval": "0.1.0", "torch": "2.14.1", "onnxruntime": "1.32.0", "av": "18.1.1", "opencv-python-headless": "5.1.0.95", "numpy": "2.4.6", "lpips": "0.1.4"}');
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
INSERT INTO "scores" VALUES(2,1,'dcbe23a01f337a1c5a633b374530fa33',NULL,1.08982439996907487511e+01,4.62514600076247,NULL,4.74482281216538197537e+01,9.97345955210823142955e-01);
INSERT INTO "scores" VALUES(2,2,'ac8e14ed51b9593cc0274696af399f84',NULL,1.37050590001308592036e+01,3.0604010007664328441e+00,NULL,1.57847032224869021632e+01,2.48623768420972196535e-01);
INSERT INTO "scores" VALUES(3,1,'a84a6e11defdda755295a854d94280fe',NULL,1.36686810001265257596e+01,4.62514600076247,0.0,4.72381476702638920545e+01,0.997194776791216);
INSERT INTO "scores" VALUES(3,2,'9aa1ceb44c5c6f4510b9cfafbe54701a',NULL,1.37890570003946777433e+01,3.0604010007664328441e+00,2.17013888888888876842e-04,1.57992302549669254578e+01,2.47009175029296174086e-01);
INSERT INTO "scores" VALUES(4,3,'99eddbab85547e1497eb6beb1967ba3f',NULL,NULL,NULL,NULL,4.88709003501930183688e+01,NULL);
INSERT INTO "scores" VALUES(5,3,'2eee1378fb59403ae756e6b1b0d2f29b',NULL,NULL,8.93956999971123877912e+00,NULL,4.29785322893113885811e+01,NULL);
INSERT INTO "scores" VALUES(6,3,'4003d4e832b58ce5d886275421221cd3',NULL,NULL,7.71869900017918553203e+00,NULL,4.28294655781254078857e+01,NULL);
INSERT INTO "scores" VALUES(7,3,'9b38f7c6f4b38ff5f0c9617b002db011',NULL,NULL,7.73999900047783739864e+00,NULL,4.28442975549336040313e+01,NULL);
INSERT INTO "scores" VALUES(8,3,'364f1e5d34b94a5f3955abac146114d1',NULL,NULL,9.40153599913173820823e+00,NULL,4.16231996697888533259e+01,NULL);
INSERT INTO "scores" VALUES(9,3,'19ca9b5bbf08013816a2d88c41f7fe36',NULL,NULL,1.12284030001319479197e+01,NULL,4.83568923078954497878e+01,NULL);
CREATE TABLE sequences (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    sequence TEXT NOT NULL  -- JSON, see sources/sequence.py
);
INSERT INTO "sequences" VALUES(1,1,'{"dataset": "synthetic", "name": "speed-sweep", "address": {"kind": "synthetic", "name": "speed-sweep"}, "width": 640, "height": 360, "available": 8, "first_frame": 1, "fps": 25, "scene": "Generated: a pan that doubles its speed from triplet to triplet, from 0.25 to 32 pixels per frame.", "notes": [], "benchmark": "synthetic"}');
INSERT INTO "sequences" VALUES(2,2,'{"dataset": "synthetic", "name": "speed-sweep", "address": {"kind": "synthetic", "name": "speed-sweep"}, "width": 640, "height": 360, "available": 8, "first_frame": 1, "fps": 25, "scene": "Generated: a pan that doubles its speed from triplet to triplet, from 0.25 to 32 pixels per frame.", "notes": [], "benchmark": "synthetic"}');
CREATE TABLE studies (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    name TEXT NOT NULL,
    study TEXT NOT NULL  -- JSON, see studies.py
);
INSERT INTO "studies" VALUES(1,'prealign','{"name": "prealign", "request": {"sources": ["synthetic/speed-sweep"], "methods": ["mv-blend"], "precisions": ["fp32", "int8"], "devices": ["cpu"], "metrics": ["psnr"], "weights": [], "calibrate": null, "limit": 1, "crop": [96, 64], "yuv_size": null, "imports": [], "offset": 0}, "budget_db": 0.1, "runs": [2], "findings": {"conclusion": ["mv-blend: the paper''s prealignment gives -6.03 dB (no interval) over none, and refined a further +5.51 dB (no interval) for +3 ms. After the first, the step that gains most is refined."], "tables": [{"title": "Each step", "rows": [{"method": "mv-blend", "step": "no alignment", "prepare_ms": NaN, "psnr": 48.87090035019302, "change_db": 0.0, "low": NaN, "high": NaN, "triplets": 1, "weights": "", "run": 2, "candidate": 4}, {"method": "mv-blend", "step": "zero-order hold", "prepare_ms": 8.939569999711239, "psnr": 42.97853228931139, "change_db": -5.89236806088163, "low": NaN, "high": NaN, "triplets": 1, "weights": "", "run": 2, "candidate": 5}, {"method": "mv-blend", "step": "+ median", "prepare_ms": 7.7186990001791855, "psnr": 42.82946557812541, "change_db": -0.1490667111859807, "low": NaN, "high": NaN, "triplets": 1, "weights": "", "run": 2, "candidate": 6}, {"method": "mv-blend", "step": "+ Gaussian (paper)", "prepare_ms": 7.739999000477837, "psnr": 42.844297554933604, "change_db": 0.014831976808196146, "low": NaN, "high": NaN, "triplets": 1, "weights": "", "run": 2, "candidate": 7}, {"method": "mv-blend", "step": "centred", "prepare_ms": 9.401535999131738, "psnr": 41.62319966978885, "change_db": -1.2210978851447507, "low": NaN, "high": NaN, "triplets": 1, "weights": "", "run": 2, "candidate": 8}, {"method": "mv-blend", "step": "refined", "prepare_ms": 11.228403000131948, "psnr": 48.35689230789545, "change_db": 6.7336926381065965, "low": NaN, "high": NaN, "triplets": 1, "weights": "", "run": 2, "candidate": 9}], "plot": {"value": "change_db", "title": "Change in PSNR from the step before (dB)", "label": "step", "across": "", "most": null}}], "notes": ["Times are this machine''s, with the encode."], "graphs": []}, "error": "", "touched": 1798902013.3115296, "id": 1}');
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
INSERT INTO "triplets" VALUES(3,2,1,'a40950605dc0a29f172d8c06d24d7cc9','',4.87115790249388058708e-01);
CREATE INDEX sequences_by_run ON sequences (run);
CREATE INDEX triplets_by_pixels ON triplets (pixels);
CREATE INDEX scores_by_key ON scores (key);
CREATE INDEX scores_by_triplet ON scores (triplet);
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('runs',2);
INSERT INTO "sqlite_sequence" VALUES('sequences',2);
INSERT INTO "sqlite_sequence" VALUES('candidates',9);
INSERT INTO "sqlite_sequence" VALUES('triplets',3);
INSERT INTO "sqlite_sequence" VALUES('studies',1);
COMMIT;
