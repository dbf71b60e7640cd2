"""Instance labels and a lineage tree from 3D+t movies of fluorescent nuclei."""
