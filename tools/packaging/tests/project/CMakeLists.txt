# A user's project. test_packages.py copies the examples beside it.
cmake_minimum_required(VERSION 3.18)
project(user LANGUAGES CUDA)
enable_testing()
find_package(CudaSim 0.1 REQUIRED)

add_executable(racy_sum racy_sum.cu)
cuda_sim_run_tests(--check --report "${CMAKE_BINARY_DIR}/the run's findings.json")
add_executable(vector_add vector_add.cu)
add_executable(simulated simulated.cu)
target_link_libraries(simulated PRIVATE CudaSim::header)

add_test(NAME vector_add COMMAND vector_add)
add_test(NAME simulated COMMAND simulated)
add_test(NAME script COMMAND CudaSim::cuda-sim run --gpu t4 -- sh -c "nvidia-smi -L | grep T4")
add_test(NAME racy_sum COMMAND racy_sum)
set_tests_properties(racy_sum PROPERTIES PASS_REGULAR_EXPRESSION "race in shared memory")
