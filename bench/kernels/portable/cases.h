// Host side of kernels.h: sizes, inputs, launch shapes and references.
// Where a kernel tests its bounds, the size leaves the last block partly empty.
#include "../block_sums.h"

static const char *const CASES_PATH = __FILE__;

CASE(saxpy) {
    int n = by_size(3 << 23, 1 << 27) - 3;
    float a = 1.7f;
    Input<float> x(n, uniform(-1, 1)), y(n, uniform(-1, 1));
    Output<float> out(n);
    auto good = [&](int i) { return within(out[i], (double)a * x[i] + y[i], 1e-6); };
    work(12.0 * n, 2.0 * n);
    return measure([&] { LAUNCH(saxpy, blocks(n, 256), 256, n, a, x.dev, y.dev, out.dev); },
                   [&] { return every(n, 1 << 20, good); }, out);
}

static bool is_product(int n, const Input<float> &a, const Input<float> &b, const Output<float> &c) {
    return every(n * n, 4096, [&](int i) {
        int row = i / n, col = i % n;
        double sum = 0;
        for (int k = 0; k < n; k++) sum += (double)a[row * n + k] * b[k * n + col];
        return within(c[i], sum, 2e-7 * n);
    });
}

CASE(sgemm_naive) {
    int n = by_size(340, 900);
    Input<float> a(n * n, uniform(-1, 1)), b(n * n, uniform(-1, 1));
    Output<float> c(n * n);
    dim3 grid(blocks(n, 32), blocks(n, 32)), block(32, 32);
    work(12.0 * n * n, 2.0 * n * n * n);
    return measure([&] { LAUNCH(sgemm_naive, grid, block, n, a.dev, b.dev, c.dev); },
                   [&] { return is_product(n, a, b, c); }, c);
}

CASE(sgemm_tiled) {
    int n = by_size(528, 2048);
    Input<float> a(n * n, uniform(-1, 1)), b(n * n, uniform(-1, 1));
    Output<float> c(n * n);
    dim3 grid(n / 16, n / 16), block(16, 16);
    work(12.0 * n * n, 2.0 * n * n * n);
    return measure([&] { LAUNCH(sgemm_tiled, grid, block, n, a.dev, b.dev, c.dev); },
                   [&] { return is_product(n, a, b, c); }, c);
}

CASE(reduce) {
    return block_sums([](int grid, int n, auto in, auto sums) { LAUNCH(reduce, grid, 256, n, in, sums); });
}

CASE(transpose) {
    int n = by_size(3360, 12320);
    Input<float> in(n * n, uniform(-1, 1));
    Output<float> out(n * n);
    dim3 grid(n / 32, n / 32), block(32, 8);
    auto good = [&](int i) { return out[i] == in[i % n * n + i / n]; };
    work(8.0 * n * n, 0);
    return measure([&] { LAUNCH(transpose, grid, block, n, in.dev, out.dev); },
                   [&] { return every(n * n, 1 << 20, good); }, out);
}

CASE(stencil) {
    int n = by_size(204, 444), cells = n * n * n;
    double centre = 0.4, side = 0.1;
    Input<double> in(cells, uniform(-1, 1));
    Output<double> out(cells);
    dim3 grid(blocks(n, 32), blocks(n, 4), blocks(n, 2)), block(32, 4, 2);
    auto good = [&](int i) {
        double want = centre * in[i];
        for (int stride : {1, n, n * n}) {
            int position = i / stride % n;
            if (position == 0 || position == n - 1) return out[i] == in[i];
            want += side * (in[i - stride] + in[i + stride]);
        }
        return within(out[i], want, 1e-14);
    };
    work(16.0 * cells, 8.0 * cells);
    return measure([&] { LAUNCH(stencil, grid, block, n, centre, side, in.dev, out.dev); },
                   [&] { return every(cells, 1 << 20, good); }, out);
}

CASE(nbody) {
    int n = by_size(3584, 65536) - 3;
    float softening = 0.01f;
    Input<float> body(4 * n, uniform(0, 1));
    Output<float> accel(3 * n);
    auto good = [&](int i) {
        double want[3] = {}, magnitude = 0;
        for (int j = 0; j < n; j++) {
            double d[3];
            for (int k = 0; k < 3; k++) d[k] = (double)body[4 * j + k] - body[4 * i + k];
            double r2 = d[0] * d[0] + d[1] * d[1] + d[2] * d[2] + softening;
            double pull = body[4 * j + 3] / (r2 * std::sqrt(r2));
            for (int k = 0; k < 3; k++) want[k] += d[k] * pull;
            magnitude += body[4 * j + 3] / r2;
        }
        double tolerance = 1e-7 * std::sqrt((double)n) * magnitude;
        return within(accel[3 * i], want[0], tolerance) && within(accel[3 * i + 1], want[1], tolerance) &&
               within(accel[3 * i + 2], want[2], tolerance);
    };
    work(28.0 * n, 20.0 * n * n);
    return measure([&] { LAUNCH(nbody, blocks(n, 256), 256, n, softening, body.dev, accel.dev); },
                   [&] { return every(n, 256, good); }, accel);
}

CASE(blackscholes) {
    int n = by_size(3 << 20, 1 << 26) - 3;
    float rate = 0.03f, sigma = 0.25f;
    Input<float> spot(n, uniform(20, 80)), strike(n, uniform(20, 80)), years(n, uniform(0.25, 5));
    Output<float> call(n), put(n);
    auto cdf = [](double d) { return 0.5 * std::erfc(-d / std::sqrt(2.0)); };
    auto good = [&](int i) {
        double s = spot[i], k = strike[i], t = years[i], spread = sigma * std::sqrt(t);
        double d1 = (std::log(s / k) + (rate + 0.5 * sigma * sigma) * t) / spread;
        double discounted = k * std::exp(-rate * t), want = s * cdf(d1) - discounted * cdf(d1 - spread);
        return within(call[i], want, 2e-4) && within(put[i], want - s + discounted, 2e-4);
    };
    work(20.0 * n, 60.0 * n);
    return measure(
        [&] { LAUNCH(blackscholes, blocks(n, 256), 256, n, rate, sigma, spot.dev, strike.dev, years.dev, call.dev, put.dev); },
        [&] { return every(n, 1 << 18, good); }, call, put);
}

CASE(mandelbrot) {
    int n = by_size(500, 8190), limit = 256;
    float left = uniform(-2.01, -2)(), top = uniform(-1.26, -1.25)(), pitch = 2.5f / n;
    Output<int> counts(n * n);
    dim3 grid(blocks(n, 16), blocks(n, 16)), block(16, 16);
    // Near the set's edge the count depends on rounding, so the reference carries a bound on the
    // f32 error. Once that bound makes the escape test uncertain, any later count is accepted.
    auto good = [&](int i) {
        double cr = left + i % n * (double)pitch, ci = top + i / n * (double)pitch, zr = 0, zi = 0, error = 0;
        for (int count = 0; count < limit; count++) {
            double radius = std::sqrt(zr * zr + zi * zi), next = zr * zr - zi * zi + cr;
            if (within(radius, 2, error + 1e-6)) return counts[i] >= count && counts[i] <= limit;
            if (radius > 2) return counts[i] == count;
            error = (2 * radius + error) * error + 2e-6;
            zi = 2 * zr * zi + ci;
            zr = next;
        }
        return counts[i] == limit;
    };
    Result result = measure([&] { LAUNCH(mandelbrot, grid, block, n, left, top, pitch, limit, counts.dev); },
                            [&] { return every(n * n, 1 << 17, good); }, counts);
    double rounds = 0;
    for (int i = 0; i < n * n; i++) rounds += counts[i];
    work(4.0 * n * n, 8 * rounds);
    return result;
}

CASE(histogram) {
    int n = by_size(1 << 23, 1 << 28) - 3;
    Input<u32> in(n, random_u32);
    Output<u32> bins(256);
    std::vector<u32> want(256, POISON); // the kernel adds to what is there
    for (u32 value : in.host) want[value >> 24]++;
    work(4.0 * n, 0);
    return measure([&] { LAUNCH(histogram, blocks(n, 256 * 16), 256, n, in.dev, bins.dev); },
                   [&] { return every(256, 256, [&](int i) { return bins[i] == want[i]; }); }, bins);
}

// best_ms is for 1000 launches of an empty kernel, so it reads as microseconds per launch.
static Result launch_cost(bool sync_each) {
    auto launches = [=](int count) {
        for (int i = 1; i <= count; i++) {
            LAUNCH(empty, 1, 1, 0);
            if (sync_each || i == count) device::sync();
        }
    };
    double first = time_ms([&] { launches(1); });
    return {first, best_ms([&] { launches(1000); }), true};
}
CASE(launch_queued) { return launch_cost(false); }
CASE(launch_sync) { return launch_cost(true); }
