// The case for any kernel that sums each 256 floats. `launch` takes the grid, the count, the input and the sums.
template <class Launch> static Result block_sums(Launch launch) {
    int n = by_size(1 << 22, 1 << 27) - 3, grid = blocks(n, 256);
    Input<float> in(n, uniform(-1, 1));
    Output<float> sums(grid);
    auto good = [&](int block) {
        double sum = 0;
        for (int i = block * 256; i < std::min(n, block * 256 + 256); i++) sum += in[i];
        return within(sums[block], sum, 2e-5);
    };
    work(4.0 * n, n);
    return measure([&] { launch(grid, n, in.dev, sums.dev); }, [&] { return every(grid, 1 << 16, good); }, sums);
}
