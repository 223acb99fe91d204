"""Boosted trees, clusters, and the regions of a detector."""

import numpy as np
import torch
from numba import prange

from tasks.science.kernels import by_hand, library, written
from tasks.task import Task


def forest(size):
    """Trees as scikit-learn stores them, where a leaf's children are -1. A tenth of the inner nodes are pruned."""
    rows, trees, depth = size((1_000_000, 200, 8), (10_000, 200, 8), (20, 5, 3))
    node = torch.arange(2 ** (depth + 1) - 1, dtype=torch.int32).expand(trees, -1)
    splits = (node < 2**depth - 1) & ((node < 3) | (torch.rand(node.shape) > 0.1))
    children = dict(left=torch.where(splits, 2 * node + 1, -1), right=torch.where(splits, 2 * node + 2, -1))
    tests = dict(feature=torch.randint(0, 50, node.shape, dtype=torch.int32), threshold=0.5 * torch.randn(node.shape))
    return dict(X=torch.randn(rows, 50), **tests, **children, value=0.1 * torch.randn(node.shape))


def boosted_trees(X, feature, threshold, left, right, value):
    probability = np.empty(len(X), np.float32)
    for i in range(len(X)):
        score = 0.0
        for tree in range(len(feature)):
            node = 0
            while left[tree, node] != -1:
                if X[i, feature[tree, node]] <= threshold[tree, node]:  # noqa: SIM108
                    node = left[tree, node]
                else:
                    node = right[tree, node]
            score += value[tree, node]
        probability[i] = 1 / (1 + np.exp(-score))
    return probability


@by_hand(
    "float* probability, const float* X, const int* feature, const float* threshold, const int* left,"
    "const int* right, const float* value, int n, int columns, int trees, int nodes",
    """EACH(i, n) {
      float score = 0;
      for (int root = 0; root < trees * nodes; root += nodes) {
        int at = root;
        while (left[at] != -1) at = root + (X[i * columns + feature[at]] <= threshold[at] ? left[at] : right[at]);
        score += value[at];
      }
      probability[i] = 1 / (1 + expf(-score));
    }""",
)
def descend(probability, X, feature, threshold, left, right, value, n, columns, trees, nodes):
    for i in prange(n):
        score = np.float32(0)
        for tree in range(trees):
            node = 0
            while left[tree, node] != -1:
                node = left[tree, node] if X[i, feature[tree, node]] <= threshold[tree, node] else right[tree, node]
            score += value[tree, node]
        probability[i] = 1 / (1 + np.exp(-score))


def trees_by_hand(X, feature, threshold, left, right, value):
    probability = library(X).empty(len(X), np.float32)
    descend(probability, X, feature, threshold, left, right, value, *X.shape, *feature.shape)
    return probability


K_MEANS = """
K, D = start.shape
C[k,d] = start[k,d]
for step in range(steps):
    label[i] = argmin[k](sum[d]((X[i,d] - C[k,d])**2))
    total = zeros(K, D)
    count = zeros(K)
    total[label[i],d] += X[i,d]
    count[label[i]] += 1
    C[k,d] = total[k,d] / count[k] if count[k] > 0 else C[k,d]
return C
"""
FEATURES = 32


def blobs(size):
    n, clusters, steps = size((1_000_000, 64, 10), (20_000, 64, 10), (60, 4, 2))
    centres = torch.randn(clusters, FEATURES)
    X = centres[torch.randint(0, clusters, (n,))] + torch.randn(n, FEATURES)
    return dict(X=X, start=centres + 0.5 * torch.randn(clusters, FEATURES), steps=steps)


@by_hand(
    "const float* X, const float* C, float* total, float* count, int n, int clusters",
    f"constexpr int D = {FEATURES};"
    """EACH(i, n) {
      float x[D], least = 3e38f; int label = 0;
      for (int d = 0; d < D; ++d) x[d] = X[i * D + d];
      for (int k = 0; k < clusters; ++k) {
        float r2 = 0;
        for (int d = 0; d < D; ++d) { float e = x[d] - C[k * D + d]; r2 += e * e; }
        if (r2 < least) { least = r2; label = k; }
      }
      int copy = blockIdx.x % 16 * clusters + label;
      for (int d = 0; d < D; ++d) atomicAdd(total + copy * D + d, x[d]);
      atomicAdd(count + copy, 1.f);
    }""",
    threads=len,
)
def assign(X, C, total, count, n, clusters):
    for part in prange(16):
        for i in range(part * n // 16, (part + 1) * n // 16):
            least, label = np.float32(3e38), 0
            for k in range(clusters):
                r2 = np.float32(0)
                for d in range(X.shape[1]):
                    r2 += (X[i, d] - C[k, d]) ** 2
                if r2 < least:
                    least, label = r2, k
            for d in range(X.shape[1]):
                total[part, label, d] += X[i, d]
            count[part, label] += 1


def k_means(X, start, steps):
    """The totals have 16 copies, so that threads seldom meet."""
    xp, C = library(X), start
    for _ in range(steps):
        total, count = xp.zeros((16, *C.shape), np.float32), xp.zeros((16, len(C)), np.float32)
        assign(X, C, total, count, len(X), len(C))
        count = count.sum(0)[:, None]
        C = xp.where(count > 0, total.sum(0) / xp.maximum(count, 1), C)
    return C


ROI_ALIGN = """
B, C, H, W = image.shape
def sample(b, c, y, x):
    y = clip(y, 0, H - 1); x = clip(x, 0, W - 1)
    y0 = int(y); x0 = int(x)
    y1 = min(y0 + 1, H - 1); x1 = min(x0 + 1, W - 1)
    v = y - floor(y); u = x - floor(x)
    top = (1 - u) * image[b,c,y0,x0] + u * image[b,c,y0,x1]
    bottom = (1 - u) * image[b,c,y1,x0] + u * image[b,c,y1,x1]
    return (1 - v) * top + v * bottom
height[r] = (box[r,3] - box[r,1]) / 7
width[r] = (box[r,2] - box[r,0]) / 7
out[r,c,i,j] = mean[p in range(2), q in range(2)](
    sample(batch[r], c, box[r,1] + (i + (p + 0.5) / 2) * height[r], box[r,0] + (j + (q + 0.5) / 2) * width[r])
) for c in range(C), i in range(7), j in range(7)
return out
"""


def regions(size):
    n, shape = size((4096, (8, 256, 100, 152)), (128, (2, 256, 50, 76)), (3, (2, 2, 9, 11)))
    extent = torch.tensor([shape[3], shape[2]])
    corner = 0.75 * extent * torch.rand(n, 2)
    box = torch.cat([corner, corner + extent * (0.05 + 0.2 * torch.rand(n, 2))], 1)
    return dict(image=torch.randn(shape), batch=torch.arange(n) * shape[0] // n, box=box)


@by_hand(
    "float* out, const float* image, const long long* batch, const float* box, int n, int C, int H, int W",
    """EACH(at, n * C * 49) {
      int j = at % 7, i = at / 7 % 7, c = at / 49 % C, r = at / 49 / C;
      const float *plane = image + (batch[r] * C + c) * H * W, *b = box + 4 * r;
      float height = (b[3] - b[1]) / 7, width = (b[2] - b[0]) / 7, total = 0;
      for (int p = 0; p < 2; ++p) for (int q = 0; q < 2; ++q) {
        float y = fminf(fmaxf(b[1] + (i + (p + .5f) / 2) * height, 0), H - 1);
        float x = fminf(fmaxf(b[0] + (j + (q + .5f) / 2) * width, 0), W - 1);
        int y0 = y, x0 = x, y1 = min(y0 + 1, H - 1), x1 = min(x0 + 1, W - 1);
        float v = y - y0, u = x - x0;
        total += (1 - v) * ((1 - u) * plane[y0 * W + x0] + u * plane[y0 * W + x1])
            + v * ((1 - u) * plane[y1 * W + x0] + u * plane[y1 * W + x1]);
      }
      out[at] = total / 4;
    }""",
)
def pool(out, image, batch, box, n, C, H, W):
    for r in prange(n):
        height, width = (box[r, 3] - box[r, 1]) / 7, (box[r, 2] - box[r, 0]) / 7
        for c in range(C):
            plane = image[batch[r], c]
            for i in range(7):
                for j in range(7):
                    total = 0.0
                    for p in range(2):
                        for q in range(2):
                            y = min(max(box[r, 1] + (i + (p + 0.5) / 2) * height, 0), H - 1)
                            x = min(max(box[r, 0] + (j + (q + 0.5) / 2) * width, 0), W - 1)
                            y0, x0 = int(y), int(x)
                            y1, x1, v, u = min(y0 + 1, H - 1), min(x0 + 1, W - 1), y - y0, x - x0
                            total += (1 - v) * ((1 - u) * plane[y0, x0] + u * plane[y0, x1])
                            total += v * ((1 - u) * plane[y1, x0] + u * plane[y1, x1])
                    out[r, c, i, j] = total / 4


def roi_align(image, batch, box):
    out = library(image).empty((len(box), image.shape[1], 7, 7), np.float32)
    pool(out, image, batch, box, len(box), *image.shape[1:])
    return out


TASKS = [
    Task("practice/boosted-trees", boosted_trees, forest, [written(trees_by_hand)]),
    Task("practice/k-means", K_MEANS, blobs, [written(k_means)]),
    Task("practice/roi-align", ROI_ALIGN, regions, [written(roi_align)]),
]
