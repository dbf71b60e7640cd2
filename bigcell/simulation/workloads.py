"""Named movies. `dense` and `embryo` are what benchmarks run on, so their values are frozen."""

from dataclasses import dataclass

from bigcell.simulation.specimen import Optics, Specimen


@dataclass(frozen=True)
class Workload:
    specimen: Specimen
    optics: Optics
    pixel_size: float  # micrometres
    shape: tuple[int, ...]  # T, Z, Y, X, unless another is asked for

    @property
    def voxel_size(self) -> tuple[float, float, float]:
        return self.optics.z_step * self.pixel_size, self.pixel_size, self.pixel_size


WORKLOADS = {
    "dense": Workload(Specimen(diameter=12), Optics(z_step=2), 0.5, (4, 64, 256, 256)),
    "embryo": Workload(
        Specimen(diameter=26, layout="shell"),
        Optics(z_step=5, blur=1.2, blur_z=3.0, haze_width=30, dimming=0.35, photons=120),
        0.25,
        (8, 64, 320, 320),
    ),
}
