find_package(GTest)
if(NOT GTest_FOUND)
  message(STATUS "No GoogleTest: building without the tests")
  return()
endif()
include(GoogleTest)

file(GLOB unit_sources CONFIGURE_DEPENDS unit/*.cpp)
add_executable(unit_tests ${unit_sources})
profrun_compile_by_folder(unit_tests ${CMAKE_CURRENT_SOURCE_DIR}/unit)
target_link_libraries(unit_tests PRIVATE
  profrun_agent profrun_launch profrun_gates profrun_progress profrun_report profrun_sampler
  nlohmann_json::nlohmann_json ZLIB::ZLIB GTest::gtest_main)
# Assertions take long to optimize, and gain nothing from it.
target_compile_options(unit_tests PRIVATE -O0)
gtest_discover_tests(unit_tests DISCOVERY_MODE PRE_TEST)

add_executable(c_client e2e/programs/c_client.c)
target_link_libraries(c_client PRIVATE profrun::profrun Threads::Threads)

add_executable(c_bench bench/programs/c_bench.c)
target_link_libraries(c_bench PRIVATE profrun::profrun)

add_executable(racing_client e2e/programs/racing_client.cpp)
target_link_libraries(racing_client PRIVATE profrun::profrun Threads::Threads ${CMAKE_DL_LIBS})

# Without libFuzzer the fuzzers are only compiled, so that they keep up with the code.
foreach(name protocol journal trace dump secrets)
  if(PROFRUN_SANITIZE MATCHES fuzzer)
    add_executable(${name}_fuzzer fuzz/${name}_fuzzer.cpp)
    target_link_options(${name}_fuzzer PRIVATE -fsanitize=fuzzer)
  else()
    add_library(${name}_fuzzer OBJECT fuzz/${name}_fuzzer.cpp)
  endif()
  target_link_libraries(${name}_fuzzer PRIVATE profrun_gates profrun_progress profrun_report ZLIB::ZLIB
                        nlohmann_json::nlohmann_json)
endforeach()

# The simulated device is written against the record types of CUDA 12.8 and later.
if(PROFRUN_HAS_CUDA AND CUDAToolkit_VERSION VERSION_GREATER_EQUAL 12.8 AND NOT PROFRUN_SANITIZE)
  add_subdirectory(sim)
  add_executable(nvtx_client e2e/programs/nvtx_client.cpp)
  target_link_libraries(nvtx_client PRIVATE sim_device -Wl,--no-as-needed sim_driver sim_cupti)
  add_executable(capturing_client e2e/programs/capturing_client.cpp)
  target_link_libraries(capturing_client PRIVATE
    profrun::profrun sim_device -Wl,--no-as-needed sim_driver sim_runtime sim_cupti)
endif()
