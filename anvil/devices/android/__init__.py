"""Android phones as adb reaches them, whichever NPU they have."""
