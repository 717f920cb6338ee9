# The CMake package of cuda-sim. It finds everything relative to itself, so the installation can be moved.

if(NOT TARGET CudaSim::cuda-sim)
  get_filename_component(_cuda_sim_prefix "${CMAKE_CURRENT_LIST_DIR}" REALPATH)
  get_filename_component(_cuda_sim_prefix "${_cuda_sim_prefix}/../../.." ABSOLUTE)
  add_executable(CudaSim::cuda-sim IMPORTED)
  set_property(TARGET CudaSim::cuda-sim PROPERTY IMPORTED_LOCATION "${_cuda_sim_prefix}/bin/cuda-sim")
  add_library(CudaSim::header INTERFACE IMPORTED)
  set_property(TARGET CudaSim::header PROPERTY INTERFACE_INCLUDE_DIRECTORIES "${_cuda_sim_prefix}/include")
  unset(_cuda_sim_prefix)
endif()

# cuda_sim_run_tests([OPTION...]): ctest starts the executables of this directory, and of the subdirectories that are
# added later, with `cuda-sim run OPTION... --`.
function(cuda_sim_run_tests)
  get_property(command TARGET CudaSim::cuda-sim PROPERTY IMPORTED_LOCATION)
  set(launcher "${command}" run ${ARGN} --)
  # Before there were launchers, tests used the emulator even in a native build.
  if(CMAKE_VERSION VERSION_LESS 3.29)
    set(property CROSSCOMPILING_EMULATOR)
  else()
    set(property TEST_LAUNCHER)
  endif()
  set(CMAKE_${property} "${launcher}" PARENT_SCOPE)
  get_property(earlier_targets DIRECTORY PROPERTY BUILDSYSTEM_TARGETS)
  foreach(target IN LISTS earlier_targets)
    get_property(type TARGET "${target}" PROPERTY TYPE)
    if(type STREQUAL "EXECUTABLE")
      set_property(TARGET "${target}" PROPERTY ${property} "${launcher}")
    endif()
  endforeach()
endfunction()
