"""kornia's geometry, at random points and at the ones that optimisers start from: zero, the identity."""

from collections.abc import Iterator

import torch
from kornia import geometry as kg
from kornia.geometry.liegroup import Se3, So3

from .call import Call, right, wrong


def calls() -> Iterator[Call]:
    for dtype in (torch.float64, torch.float32):
        torch.manual_seed(0)
        for name, f, *args in [*rotations(dtype), *cameras(dtype), *images(dtype)]:
            yield right(f"{name} {str(dtype).removeprefix('torch.')}", f, *args)
    yield from second_order()


def second_order() -> Iterator[Call]:
    zero, one, eye = torch.zeros(1, 3).double(), torch.eye(1, 4).double(), torch.eye(3).double()[None]
    for f, identity in [
        (kg.axis_angle_to_quaternion, zero),
        (kg.quaternion_to_axis_angle, one),
        (kg.quaternion_log_to_exp, zero),
        (kg.quaternion_exp_to_log, one),
        (kg.rotation_matrix_to_axis_angle, eye),
    ]:
        yield wrong("wrong at the identity alone", f"{f.__name__} order 2 at identity", f, identity, order=2)
        yield right(f"{f.__name__} order 2", f, identity + 0.1 * torch.rand_like(identity), order=2)
    cubic = torch.tensor([[1.0, -6, 11, -6]]).double()
    yield wrong("wrong in the leading coefficient", "solve_cubic order 2", kg.solve_cubic, cubic, order=2)


def rotations(dtype) -> list[tuple]:
    v, zero = torch.randn(5, 3, dtype=dtype), torch.zeros(1, 3, dtype=dtype)
    matrix, quaternion = kg.axis_angle_to_rotation_matrix(v), kg.axis_angle_to_quaternion(v)
    eye, one = torch.eye(3, dtype=dtype)[None], torch.eye(1, 4, dtype=dtype)
    table = [
        (kg.axis_angle_to_rotation_matrix, v, zero),
        (kg.axis_angle_to_quaternion, v, zero),
        (kg.rotation_matrix_to_quaternion, matrix, eye),
        (kg.rotation_matrix_to_axis_angle, matrix, eye),
        (kg.quaternion_to_rotation_matrix, quaternion, one),
        (kg.quaternion_to_axis_angle, quaternion, one),
        (kg.quaternion_log_to_exp, v, zero),
        (kg.quaternion_exp_to_log, quaternion, one),
        (so3_exp, v, zero),
        (so3_log, matrix, eye),
        (se3_exp, torch.randn(5, 6, dtype=dtype), torch.zeros(1, 6, dtype=dtype)),
    ]
    return [row for f, x, identity in table for row in [(f.__name__, f, x), (f"{f.__name__} at identity", f, identity)]]


def so3_exp(v):
    return So3.exp(v).matrix()


def so3_log(matrix):
    return So3.from_matrix(matrix).log()


def se3_exp(v):
    return Se3.exp(v).matrix()


def cameras(dtype) -> list[tuple]:
    k = torch.tensor([[[500, 0, 320], [0, 500, 240], [0, 0, 1]]], dtype=dtype)
    world = torch.randn(1, 12, 3, dtype=dtype) + torch.tensor([0, 0, 6])
    r = kg.axis_angle_to_rotation_matrix(torch.tensor([[0.1, -0.2, 0.05]], dtype=dtype))
    t = torch.tensor([[[1], [0.2], [0.1]]], dtype=dtype)
    a = kg.project_points(world, k) + torch.randn(1, 12, 2, dtype=dtype)
    b = kg.project_points(world @ r.mT + t.mT, k)
    first, second = kg.projection_from_KRt(k, torch.eye(3, dtype=dtype)[None], 0 * t), kg.projection_from_KRt(k, r, t)
    table = [
        (kg.project_points, world, k),
        (kg.unproject_points, a, world[..., 2:], k),
        (kg.undistort_points, a, k, torch.tensor([[0.1, -0.05, 0.001, 0.002]], dtype=dtype)),
        (kg.get_perspective_transform, a[:, :4], b[:, :4]),
        (kg.find_homography_dlt, a, b),
        (kg.find_fundamental, a, b),
        (kg.sampson_epipolar_distance, a, b, kg.find_fundamental(a, b)),
        (kg.triangulate_points, first, second, a, b),
        (kg.solve_pnp_dlt, world, b, k),
        (kg.solve_cubic, torch.tensor([[1, -6, 11, -6], [2, 1, 3, -4]], dtype=dtype)),
        (kg.point_line_distance, a, torch.randn(1, 12, 3, dtype=dtype)),
        (kg.depth_to_normals, 2 + torch.rand(1, 1, 6, 8, dtype=dtype), k),
    ]
    return [(f.__name__, f, *args) for f, *args in table]


def images(dtype) -> list[tuple]:
    image, eye = torch.rand(1, 3, 16, 20, dtype=dtype), torch.eye(3, dtype=dtype)[None]
    warp = eye + torch.randn(1, 3, 3, dtype=dtype) * torch.tensor([[0.1], [0.1], [0.003]])
    return [
        ("warp_perspective", kg.warp_perspective, image, warp, (16, 20)),
        ("warp_affine", kg.warp_affine, image, warp[:, :2], (16, 20)),
        ("warp_affine at identity", kg.warp_affine, image, eye[:, :2], (16, 20)),
        ("rotate", kg.rotate, image, torch.tensor([25], dtype=dtype)),
        ("spatial_soft_argmax2d", kg.spatial_soft_argmax2d, 5 * image),
    ]
