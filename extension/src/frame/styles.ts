import sharding from "../common/sharding.css";
import graph from "../graph/graph.css";
import tabs from "../tabs/tabs.css";
import text from "../text/text.css";
import bars from "./bars.css";
import figures from "./figures.css";
import frame from "./frame.css";
import heat from "./heat.css";
import panes from "./panes.css";
import status from "./status.css";

export const css = [frame, bars, figures, heat, panes, text, graph, status, tabs, sharding].join("");
