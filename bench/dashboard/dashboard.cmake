# The parts of the page. The scripts are joined in this order, and share one scope.
foreach(part page.html theme.css layout.css tensors.css
        elements.js charts.js tensors.js faults.js matrix.js speed.js sweeps.js searches.js summary.js main.js)
  embed(page/${part} "${CMAKE_CURRENT_LIST_DIR}/page/${part}")
endforeach()

find_file(SPMDCHECK_CHART_JS chart.min.js PATH_SUFFIXES share/javascript/chart.js
          DOC "Chart.js 3 as one script, for `spmdcheck report`; or OFF")
set(banner "")
if(IS_ABSOLUTE "${SPMDCHECK_CHART_JS}" AND EXISTS "${SPMDCHECK_CHART_JS}")
  # The banner is also the licence notice, which the page must carry.
  file(STRINGS "${SPMDCHECK_CHART_JS}" banner REGEX "Chart\\.js v3\\." LIMIT_COUNT 1)
endif()
if(banner)
  embed(chart.js "${SPMDCHECK_CHART_JS}")
elseif(PROJECT_IS_TOP_LEVEL AND NOT SPMDCHECK_CHART_JS STREQUAL "OFF")
  message(WARNING "There is no Chart.js 3 at ${SPMDCHECK_CHART_JS}, so `spmdcheck report` will have tables and no "
          "charts. Install libjs-chart.js, or set SPMDCHECK_CHART_JS to the full path of chart.min.js.")
endif()
