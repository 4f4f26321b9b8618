cmake_minimum_required(VERSION 3.21)
project(saxpy NONE)

# Under `coxa run`, CMake finds Coxa's device and builds for it. -DCMAKE_HIP_ARCHITECTURES=gfx1100 names another.
enable_language(HIP)

add_executable(saxpy saxpy.hip)

enable_testing()
add_test(NAME one-block COMMAND saxpy 100)
add_test(NAME many-blocks COMMAND saxpy 100000)
