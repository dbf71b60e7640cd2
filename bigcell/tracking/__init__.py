"""Links detections over time into a lineage. `lineage.link_frames` is the way in."""
