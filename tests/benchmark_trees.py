"""Small trees in the layouts of the published benchmarks. Each returns its top folder."""

from tests.helpers import pan, write_frames

SIZE = 32, 24
SNU_STEPS = {"easy": 1, "medium": 2, "hard": 3, "extreme": 4}
SNU_VIDEOS = "GOPRO_test/GOPR0384_11_00", "YouTube_test/0000"


def frames(count, seed=0, size=SIZE):
    return pan(count + seed, size, step=1, photograph="coffee")[seed:]


def snu_film(root, inner="test"):
    for seed, video in enumerate(SNU_VIDEOS):
        write_frames(root / inner / video, frames(9, seed), "{:06}.png")
    for level, step in SNU_STEPS.items():
        lines = [
            " ".join(f"data/SNU-FILM/test/{video}/{4 + k * step:06}.png" for k in (-1, 0, 1))
            for video in SNU_VIDEOS
        ]
        (root / f"test-{level}.txt").write_text("\n".join(lines) + "\n")
    return root


def x4k(root, scenes=("Type1/TEST01_003_f0433", "Type2/TEST06_001_f0273")):
    for seed, scene in enumerate(scenes):
        write_frames(root / scene, frames(33, seed), "{:04}.png")
    return root


def gopro(root, videos=("GOPR0384_11_00", "GOPR0385_11_01"), size=SIZE, count=19):
    for seed, video in enumerate(videos):
        names = [f"{3001 + number:06}.png" for number in range(count)]
        write_frames(root / "test" / video, frames(count, seed, size), names)
    return root


def ucf101(root, folders=("1", "11", "21")):
    names = ["frame_00.png", "frame_01_gt.png", "frame_02.png", "frame_01_ours.png"]
    for seed, folder in enumerate(folders):
        own = frames(4, seed)
        if seed == 1:  # a repeat, which one's own footage would leave out of the means
            own[1] = own[0]
        write_frames(root / folder, own, names)
    return root


def middlebury(root, inputs="other-data", truths="other-gt-interp"):
    for seed, scene in enumerate(("Beanbags", "Venus")):
        own = frames(7, seed)
        write_frames(root / inputs / scene, own[::2], [f"frame{n:02}.png" for n in range(9, 13)])
        write_frames(root / truths / scene, [own[3]], ["frame10i11.png"])
    return root
