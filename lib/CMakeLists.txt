# A library is all the sources below its folder, but those in EXCEPT. Its headers are reachable only
# through its target, by a link in the build tree. So an include that goes against the arrows below
# does not compile.
function(profrun_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "EXCEPT;PUBLIC;PRIVATE")
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} ${name}/*.cpp)
  list(TRANSFORM arg_EXCEPT PREPEND ${name}/)
  list(REMOVE_ITEM sources ${arg_EXCEPT} "")
  add_library(profrun_${name} STATIC ${sources})
  profrun_compile_by_folder(profrun_${name} ${CMAKE_CURRENT_SOURCE_DIR}/${name})
  # So that the agent takes only the functions that it calls.
  target_compile_options(profrun_${name} PRIVATE -ffunction-sections)
  set(headers ${PROJECT_BINARY_DIR}/headers/${name})
  file(MAKE_DIRECTORY ${headers})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/${name} ${headers}/${name} SYMBOLIC)
  target_include_directories(profrun_${name} PUBLIC ${headers})
  target_link_libraries(profrun_${name} PUBLIC ${arg_PUBLIC} PRIVATE ${arg_PRIVATE})
  set_target_properties(profrun_${name} PROPERTIES ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/static)
endfunction()

set(json nlohmann_json::nlohmann_json)

profrun_library(sys PUBLIC Threads::Threads ${CMAKE_DL_LIBS})

profrun_library(window)

profrun_library(sampler PUBLIC profrun_sys)

profrun_library(protocol PUBLIC profrun_sys PRIVATE profrun_rapidjson ${json})

profrun_library(steps PUBLIC profrun_protocol)

profrun_library(trace PRIVATE profrun_sys profrun_rapidjson profrun_sqlite ${json} ZLIB::ZLIB)
# The agent links these, and must not get zlib with the rest of the folder.
set_source_files_properties(trace/dump.cpp trace/model.cpp PROPERTIES UNITY_GROUP profrun_trace_for_agent)

if(PROFRUN_HAS_CUDA)
  set(unused_backends without_cuda.cpp)
  set(cuda_headers profrun_cuda_headers)
else()
  set(unused_backends cuda_backend.cpp cupti_backend.cpp cupti_buffers.cpp cupti_library.cpp
                      cupti_records.cpp driver.cpp nvtx.cpp)
endif()
profrun_library(capture
  EXCEPT ${unused_backends}
  PUBLIC profrun_trace profrun_sys
  PRIVATE ${cuda_headers})

profrun_library(agent
  EXCEPT abi.cpp instance.cpp nvtx_injection.cpp
  PUBLIC profrun_capture profrun_steps profrun_window profrun_protocol profrun_sys)

profrun_library(store
  PUBLIC profrun_protocol profrun_sampler profrun_sys profrun_trace
  PRIVATE ${json} ${PROFRUN_FMT} ZLIB::ZLIB Boost::headers)

profrun_library(remote
  PUBLIC profrun_store
  PRIVATE ${json} ${PROFRUN_FMT})

profrun_library(stats
  PUBLIC profrun_steps profrun_store profrun_window
  PRIVATE profrun_cereal ${PROFRUN_FMT} ZLIB::ZLIB Boost::headers)

# A snapshot is valid only for the code that folded it, so its version is a hash of that code.
file(GLOB_RECURSE fold_sources protocol/*pp stats/*pp store/*pp window/*pp
     sampler/call_tree.*pp sampler/frames.*pp steps/step_precedence.hpp sys/fields.hpp)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${fold_sources})
set(snapshot_version ${CMAKE_SYSTEM_PROCESSOR})
foreach(source IN LISTS fold_sources)
  file(MD5 ${source} hash)
  string(MD5 snapshot_version ${snapshot_version}${hash})
endforeach()
set_source_files_properties(stats/snapshot/snapshot.cpp PROPERTIES
  COMPILE_DEFINITIONS PROFRUN_SNAPSHOT_VERSION="${snapshot_version}")

profrun_library(analysis
  PUBLIC profrun_stats profrun_trace
  PRIVATE profrun_rapidjson ${json} ${PROFRUN_FMT})

profrun_library(report
  PUBLIC profrun_analysis
  PRIVATE profrun_cereal ${json} ${PROFRUN_FMT} Boost::headers)

profrun_library(gates
  PUBLIC profrun_report
  PRIVATE ${json} ${PROFRUN_FMT})

profrun_library(progress
  PUBLIC profrun_analysis
  PRIVATE ${PROFRUN_FMT})

profrun_library(publish
  PUBLIC profrun_gates profrun_remote
  PRIVATE ${PROFRUN_FMT})

profrun_library(cluster
  PUBLIC profrun_store
  PRIVATE ${PROFRUN_FMT})

profrun_library(launch
  PUBLIC profrun_cluster profrun_progress profrun_publish
  PRIVATE profrun_cereal ${PROFRUN_FMT} Boost::headers Boost::filesystem)

# These run once, or wait for other programs.
foreach(name cluster gates publish remote)
  target_compile_options(profrun_${name} PRIVATE $<$<CONFIG:Release>:-O1>)
endforeach()

# libprofrun.so enters other people's processes: it brings its own C++ library, needs nothing but
# libc, exports only its C functions, and is never unloaded.
add_library(libprofrun SHARED agent/abi.cpp agent/instance.cpp)
add_library(profrun::profrun ALIAS libprofrun)
target_include_directories(libprofrun PUBLIC
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/agent/include>
  $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
if(PROFRUN_HAS_CUDA)
  target_sources(libprofrun PRIVATE agent/nvtx_injection.cpp)
endif()
profrun_compile_by_folder(libprofrun ${CMAKE_CURRENT_SOURCE_DIR}/agent)
target_link_libraries(libprofrun PRIVATE profrun_agent ${cuda_headers})
target_link_options(libprofrun PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/agent/exports.map
  LINKER:--as-needed LINKER:--gc-sections LINKER:-z,nodelete)
if(NOT PROFRUN_SANITIZE)
  target_link_options(libprofrun PRIVATE -static-libstdc++ -static-libgcc LINKER:-z,defs)
endif()
set_target_properties(libprofrun PROPERTIES
  OUTPUT_NAME profrun EXPORT_NAME profrun SOVERSION 1
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/agent/exports.map)
install(TARGETS libprofrun EXPORT profrun)
install(FILES agent/include/profrun.h TYPE INCLUDE)
install(EXPORT profrun NAMESPACE profrun:: FILE profrunConfig.cmake
        DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/profrun)
include(CMakePackageConfigHelpers)
write_basic_package_version_file(profrunConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/profrunConfigVersion.cmake
        DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/profrun)

add_subdirectory(python)
