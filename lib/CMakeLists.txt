# A library's headers are reachable only through its target, by a link in the build tree. So an
# include that goes against the arrows below does not compile.
function(profrun_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;PUBLIC;PRIVATE")
  list(TRANSFORM arg_SOURCES PREPEND ${name}/)
  add_library(profrun_${name} STATIC ${arg_SOURCES})
  set(headers ${PROJECT_BINARY_DIR}/headers/${name})
  file(MAKE_DIRECTORY ${headers})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/${name} ${headers}/${name} SYMBOLIC)
  target_include_directories(profrun_${name} PUBLIC ${headers})
  target_link_libraries(profrun_${name} PUBLIC ${arg_PUBLIC} PRIVATE ${arg_PRIVATE})
  set_target_properties(profrun_${name} PROPERTIES ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/static)
endfunction()

set(json nlohmann_json::nlohmann_json)

profrun_library(sys
  SOURCES fd.cpp files.cpp library.cpp memory.cpp pid_namespace.cpp process.cpp socket.cpp text.cpp
          ticks.cpp worker.cpp
  PUBLIC Threads::Threads ${CMAKE_DL_LIBS})

profrun_library(window SOURCES window.cpp)

profrun_library(protocol
  SOURCES control_page.cpp encoder.cpp json_line.cpp line_builder.cpp line_splitter.cpp parser.cpp
          plain_json.cpp rank_set.cpp settings.cpp
  PRIVATE ${json})

profrun_library(trace
  SOURCES bare_words.cpp dump.cpp model.cpp package.cpp raw_event.cpp reader.cpp writer.cpp
  PRIVATE ${json} ZLIB::ZLIB)

if(PROFRUN_HAS_CUDA)
  set(cuda_sources cuda_backend.cpp cupti_backend.cpp cupti_buffers.cpp cupti_library.cpp
                   cupti_records.cpp driver.cpp nvtx.cpp)
  set(cuda_headers profrun_cuda_headers)
else()
  set(cuda_sources without_cuda.cpp)
endif()
profrun_library(capture
  SOURCES cupti_search.cpp nsight.cpp nvml.cpp probe.cpp torch_backend.cpp torch_runtime.cpp
          ${cuda_sources}
  PUBLIC profrun_trace profrun_sys
  PRIVATE ${cuda_headers})

profrun_library(agent
  SOURCES agent.cpp backend_choice.cpp device_clock.cpp device_monitor.cpp ledger.cpp meter.cpp
          nvtx_ranges.cpp outbox.cpp processor.cpp python_bridge.cpp ranges.cpp rank_claim.cpp
          recorder.cpp session.cpp step_clock.cpp timeline.cpp training_stream.cpp window_memory.cpp
  PUBLIC profrun_capture profrun_window profrun_protocol profrun_sys)

profrun_library(run
  SOURCES decoder.cpp directory.cpp distribution.cpp entries.cpp fold.cpp journal.cpp leftovers.cpp
          own_stalls.cpp promises.cpp replay.cpp run.cpp secrets.cpp series.cpp slow_trigger.cpp
          spool.cpp steady_steps.cpp step_anatomy.cpp step_fold.cpp step_times.cpp window_fold.cpp
  PUBLIC profrun_protocol profrun_window profrun_sys
  PRIVATE ${json} ${PROFRUN_FMT} ZLIB::ZLIB Boost::headers)

profrun_library(analysis
  SOURCES balance.cpp change.cpp comparison.cpp diagnosis.cpp equal_speed.cpp flops.cpp gaps.cpp
          gpu.cpp gpu_findings.cpp job_profile.cpp judgement.cpp nesting.cpp non_finite.cpp
          operators.cpp parts.cpp run_digest.cpp slowdown.cpp stalls.cpp statistics.cpp
          throttling.cpp wording.cpp
  PUBLIC profrun_run profrun_trace
  PRIVATE ${json} ${PROFRUN_FMT})

profrun_library(report
  SOURCES analysis_codec.cpp assessment.cpp comparison_report.cpp condition.cpp gates.cpp
          html/axis.cpp html/bar_chart.cpp html/heat_map.cpp html/line_chart.cpp html/markup.cpp
          html/page.cpp interval_sums.cpp json.cpp markdown.cpp no_steps.cpp numbers.cpp
          progress.cpp progress_format.cpp publish.cpp rank_report.cpp stage_json.cpp stage_view.cpp
          summary_json.cpp summary_tables.cpp summary_text.cpp table.cpp trace_report.cpp
          trace_sections.cpp traces.cpp verdict.cpp warnings.cpp
  PUBLIC profrun_analysis profrun_run profrun_trace profrun_sys
  PRIVATE ${json} ${PROFRUN_FMT})

profrun_library(launch
  SOURCES archive.cpp attempts.cpp blame.cpp children.cpp console.cpp control.cpp deaths.cpp
          early_exit.cpp environment.cpp family.cpp flight_record.cpp guardian.cpp hang_guard.cpp
          intake.cpp job_signals.cpp loop.cpp orders.cpp process_ids.cpp publisher.cpp relay.cpp
          scratch_keeper.cpp signals.cpp spare_relay.cpp spawn.cpp stack_collector.cpp stack_report.cpp
          stand_in.cpp supervisor.cpp terminal.cpp wait_graph.cpp watchdog.cpp
  PUBLIC profrun_run profrun_window profrun_protocol profrun_sys
  PRIVATE ${json} ${PROFRUN_FMT} Boost::headers Boost::filesystem)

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
