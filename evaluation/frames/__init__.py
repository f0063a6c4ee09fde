"""The pixels behind the scores."""
